-- The sliding window. `pace` slots go by every `micros`. `counts` holds a slot and its count, 16
-- bytes, for each slot that has any, oldest first.
if letter == 'w' then
  local pace, micros, permits, slots = unpack('<I8I8I8I8', head, 3)
  local at, slot, used, counts
  local counts_from -- a note: admissions before this had expired under earlier settings

  local function start_of(number)
    local time, rest = divide(number, micros, 0, pace)
    return rest > 0 and time + 1 or time
  end

  local function slot_of(time) return (divide(time, pace, 0, micros)) end
  local function expiry_of(number) return start_of(number + slots + 1) end
  local function newest() return unpack('<I8I8', counts, #counts - 15) end

  local function load(x, _, tail, note, now)
    if #tail % 16 ~= 0 or #tail > 16 * 1001 or note and #note ~= 8 then error('BADVALUE') end
    at, slot, used, counts_from = now, slot_of(now), x, note
    local first = 1
    while first < #tail do
      local number, count = unpack('<I8I8', tail, first)
      if number + slots >= slot then break end
      first, used = first + 16, used - count
    end
    counts = first > 1 and tail:sub(first) or tail
    if used < 0 or (used == 0) ~= (counts == '') then error('BADVALUE') end
    return permits - used
  end

  local function view(granted, now, unmet)
    local newest_at = used > 0 and start_of((newest())) or 0
    local pivot_at, after_pivot = newest_at, 0
    if unmet and used > 0 then
      local position, number, count = 1, 0, 0
      after_pivot = used
      while after_pivot > 0 and after_pivot + unmet > permits and position < #counts do
        number, count, position = unpack('<I8I8', counts, position)
        after_pivot = after_pivot - count
      end
      pivot_at = start_of(number)
    end
    return pack('<HI8I8I8I8I8I8', granted, now, at, used, newest_at, pivot_at, after_pivot)
  end

  local function save(cost)
    cost = math.min(cost, MOST_PERMITS - used)
    if cost <= 0 then
      return used, 0, counts, counts_from, used > 0 and expiry_of((newest())) or 0
    end
    local older, count = counts, 0
    if used > 0 then
      local number, newest_count = newest()
      if number == slot then older, count = counts:sub(1, -17), newest_count end
    end
    return used + cost, 0, older .. pack('<I8I8', slot, count + cost), counts_from, expiry_of(slot)
  end

  local function extras()
    local function first_counted() return counts_from and unpack('<I8', counts_from) or 0 end

    return {
      -- An admission is in its own slot, unless it was refiled into a later one. Taking it from the
      -- earliest that it can be in never makes anyone else's usage expire sooner.
      refund = function(amount, receipt)
        local charged, position = slot_of(receipt.at), #counts + 1
        if receipt.at < first_counted() or charged + slots < slot then return end
        while position > 1 and unpack('<I8', counts, position - 16) >= charged do
          position = position - 16
        end
        local before, left = counts:sub(1, position - 1), ''
        while amount > 0 and position < #counts do
          local number, count
          number, count, position = unpack('<I8I8', counts, position)
          if count > amount then left = pack('<I8I8', number, count - amount) end
          used, amount = used - math.min(amount, count), amount - count
        end
        counts = before .. left .. counts:sub(position)
      end,

      edges = head:sub(3, 18) .. head:sub(27),
      resume = load,
      expiry = function() return expiry_of(slot) end,
      leave = function() return save(0) end,

      -- What does not fit the count must not be refunded from it.
      save_aside = function(cost)
        if used + cost > MOST_PERMITS then counts_from = pack('<I8', at + 1) end
        return save(cost)
      end,

      export = function()
        return used, counts, start_of, math.max(first_counted(), start_of(math.max(slot - slots, 0)))
      end,

      -- Each count moves to the slot of the latest that its admissions can have been.
      adopt = function(now, last_charge, old_used, old_counts, old_start_of, first_time)
        local moved, last, sum = {}, nil, 0
        for position = 1, #old_counts, 16 do
          local number, count = unpack('<I8I8', old_counts, position)
          number = slot_of(math.min(old_start_of(number + 1) - 1, last_charge))
          sum = number == last and sum + count or count
          moved[number == last and #moved or #moved + 1] = pack('<I8I8', number, sum)
          last = number
        end
        return load(old_used, 0, table.concat(moved), pack('<I8', first_time), now)
      end,
    }
  end

  return load, view, save, extras
end
