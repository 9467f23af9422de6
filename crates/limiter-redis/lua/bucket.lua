-- Both buckets. `permits` drain every `micros`, and the level is `whole + part / micros` permits.
if letter == 't' or letter == 'l' then
  local permits, micros, size = unpack('<I8I8I8', head, 3)
  local at, whole, part
  local shelf -- usage that did not fit when the bucket was made smaller, and until when it counts

  local function minus(a, a_part, b, b_part)
    if a_part < b_part then a, a_part = a - 1, a_part + micros end
    if a < b then return 0, 0 end
    return a - b, a_part - b_part
  end

  -- The second result is whether an admission would have to wait for the level to drain.
  local function load(x, y, tail, now, since)
    if y >= micros or tail ~= '' and #tail ~= 16 then error('BADVALUE') end
    if now > since then x, y = minus(x, y, divide(now - since, permits, 0, micros)) end
    if tail ~= '' and unpack('<I8', tail, 9) <= now then tail = '' end
    at, whole, part, shelf = now, x, y, tail
    return y > 0 and size - x - 1 or size - x, letter == 'l' and x + y > 0
  end

  local function view(granted, now)
    local shelved_until = shelf == '' and 0 or unpack('<I8', shelf, 9)
    return pack('<HI8I8I8I8I8', granted, now, at, whole, part, shelved_until)
  end

  local function save(cost)
    local level = whole + cost
    if level > MOST_PERMITS then level = MOST_PERMITS end
    local time, rest = divide(level, micros, part, permits)
    local idle_at = rest > 0 and at + time + 1 or at + time
    if shelf ~= '' then idle_at = math.max(idle_at, (unpack('<I8', shelf, 9))) end
    return level, part, shelf, idle_at
  end

  local function seldom()
    local function least(a, a_part, b, b_part)
      if a < b or a == b and a_part < b_part then return a, a_part end
      return b, b_part
    end

    return {
      -- No more comes back than the lowest that the level can have been since the charge.
      refund = function(amount, receipt)
        -- How much of the charge a change of settings kept is not stored, so none can come back.
        if receipt.changes_since ~= 0 then return end
        local low, low_part = receipt.view[1] + receipt.cost, receipt.view[2]
        low, low_part = minus(low, low_part, receipt.refunded_since, 0)
        if low < receipt.cost then low, low_part = receipt.cost, 0 end
        local elapsed = math.max(at - receipt.at, 0)
        low, low_part = minus(low, low_part, divide(elapsed, permits, 0, micros))
        whole, part = minus(whole, part, least(amount, 0, low, low_part))
      end,

      -- A token bucket ends a block with the level that it began with, or with room for one permit.
      hold = function(ends)
        local kept, kept_part = least(whole, part, letter == 't' and size - 1 or 0, 0)
        load(whole, part, shelf, ends, at)
        if whole < kept or whole == kept and part < kept_part then whole, part = kept, kept_part end
      end,

      export = function()
        local shelved = shelf == '' and 0 or unpack('<I8', shelf)
        return whole, part, micros, size, shelved, select(4, save(0))
      end,

      adopt = function(now, level, old_part, old_micros, old_size, shelved, old_idle_at)
        local level_part, rest = divide(old_part, micros, 0, old_micros)
        if rest > 0 then level_part = level_part + 1 end
        if level_part == micros then level, level_part = level + 1, 0 end
        local used = math.min(level + shelved, MOST_PERMITS)
        local debt, debt_part = minus(level, level_part, old_size, 0)
        local kept, kept_part = least(used, level_part, size + debt, debt_part)
        local over, over_part = minus(used, level_part, kept, kept_part)
        if over_part > 0 then over = over + 1 end
        local tail = over > 0 and pack('<I8I8', over, math.min(old_idle_at, END_OF_TIME)) or ''
        return load(kept, kept_part, tail, now, now)
      end,
    }
  end

  return load, view, save, seldom
end
