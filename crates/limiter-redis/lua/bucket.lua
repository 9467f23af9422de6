-- Both buckets. `permits` drain every `micros`, and the level is `whole + part / micros` permits.
local function bucket(is_leaky, permits, micros, size)
  local at, whole, part
  local shelf -- usage that did not fit when the bucket was made smaller, and until when it counts

  local function minus(a, a_part, b, b_part)
    if a_part < b_part then a, a_part = a - 1, a_part + micros end
    if a < b then return 0, 0 end
    return a - b, a_part - b_part
  end

  local function least(a, a_part, b, b_part)
    if a < b or a == b and a_part < b_part then return a, a_part end
    return b, b_part
  end

  local function idle_at()
    local time, rest = divide(whole, micros, part, permits)
    if rest > 0 then time = time + 1 end
    if shelf == '' then return at + time end
    return max(at + time, (unpack('<I8', shelf, 9)))
  end

  return {
    idle_at = idle_at,

    load = function(x, y, tail, now, since)
      if y >= micros or tail ~= '' and #tail ~= 16 then error(BAD_VALUE) end
      at, whole, part, shelf = now, x, y, tail
      if now > since then whole, part = minus(x, y, divide(now - since, permits, 0, micros)) end
      if tail ~= '' and unpack('<I8', tail, 9) <= now then shelf = '' end
    end,

    dump = function() return whole, part, shelf end,

    room = function(paced)
      if paced and is_leaky and whole + part > 0 then return 0 end
      return part > 0 and size - whole - 1 or size - whole
    end,

    view = function(granted, now)
      local shelved_until = shelf == '' and 0 or unpack('<I8', shelf, 9)
      return pack('<HI8I8I8I8I8', granted, now, at, whole, part, shelved_until)
    end,

    charge = function(cost)
      whole = whole + cost
      if whole > MOST_PERMITS then whole = MOST_PERMITS end
    end,

    -- No more comes back than the lowest that the level can have been since the charge.
    refund = function(amount, receipt)
      local low, low_part = receipt.view[1] + receipt.cost, receipt.view[2]
      low, low_part = minus(low, low_part, receipt.refunded_since, 0)
      if low < receipt.cost then low, low_part = receipt.cost, 0 end
      low, low_part = minus(low, low_part, divide(max(at - receipt.at, 0), permits, 0, micros))
      whole, part = minus(whole, part, least(amount, 0, low, low_part))
    end,

    -- A token bucket ends a block with the level that it began with, or with room for one permit.
    hold = function(ends)
      local kept, kept_part = least(whole, part, is_leaky and 0 or size - 1, 0)
      whole, part = minus(whole, part, divide(ends - at, permits, 0, micros))
      if whole < kept or whole == kept and part < kept_part then whole, part = kept, kept_part end
      at = ends
    end,

    export = function()
      return whole, part, micros, size, shelf == '' and 0 or unpack('<I8', shelf), idle_at()
    end,

    adopt = function(now, level, old_part, old_micros, old_size, shelved, old_idle_at)
      local level_part, rest = divide(old_part, micros, 0, old_micros)
      if rest > 0 then level_part = level_part + 1 end
      if level_part == micros then level, level_part = level + 1, 0 end
      local used = min(level + shelved, MOST_PERMITS)
      local debt, debt_part = minus(level, level_part, old_size, 0)
      at, whole, part = now, least(used, level_part, size + debt, debt_part)
      local over, over_part = minus(used, level_part, whole, part)
      if over_part > 0 then over = over + 1 end
      shelf = over > 0 and pack('<I8I8', over, min(old_idle_at, END_OF_TIME)) or ''
    end,
  }
end

algorithms.t = function(...) return bucket(false, ...) end
algorithms.l = function(...) return bucket(true, ...) end
