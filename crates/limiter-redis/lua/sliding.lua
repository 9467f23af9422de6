-- The sliding window. `pace` slots go by every `micros`. `counts` holds a slot and its count, 16
-- bytes, for each slot that has any, oldest first.
if letter == 'w' then
  local pace, micros, permits, slots = unpack('<I8I8I8I8', head, 3)
  local at, slot, used, counts

  local function start_of(number)
    local time, rest = divide(number, micros, 0, pace)
    return rest > 0 and time + 1 or time
  end

  local function slot_of(time) return (divide(time, pace, 0, micros)) end
  local function expiry_of(number) return start_of(number + slots + 1) end
  local function newest() return unpack('<I8I8', counts, #counts - 15) end

  local function load(x, _, tail, now)
    if #tail % 16 ~= 0 or #tail > 16 * 1001 then error('BADVALUE') end
    at, slot, used = now, slot_of(now), x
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
    return pack('<HI8I8I8I8I8I8I8', granted, now, at,
      used, newest_at, pivot_at, after_pivot, expiry_of(slot))
  end

  local function save(cost)
    cost = math.min(cost, MOST_PERMITS - used)
    if cost <= 0 then return used, 0, counts, used > 0 and expiry_of((newest())) or 0 end
    local older, count = counts, 0
    if used > 0 then
      local number, newest_count = newest()
      if number == slot then older, count = counts:sub(1, -17), newest_count end
    end
    return used + cost, 0, older .. pack('<I8I8', slot, count + cost), expiry_of(slot)
  end

  local function seldom()
    return {
      -- If the slots have been cut anew since, the admission can no longer be told from others.
      refund = function(amount, receipt)
        -- After two changes of settings, the slot may have been emptied and filled again unseen.
        if receipt.changes_since > 1 then return end
        local charged = slot_of(receipt.at)
        if expiry_of(charged) ~= receipt.view[5] then return end
        for position = #counts - 15, 1, -16 do
          local number, count = unpack('<I8I8', counts, position)
          if number == charged then
            local left = count > amount and pack('<I8I8', number, count - amount) or ''
            counts = counts:sub(1, position - 1) .. left .. counts:sub(position + 16)
            used = used - math.min(amount, count)
          end
          if number <= charged then return end
        end
      end,

      export = function() return used, counts, start_of, pace, micros end,

      -- Each count moves to the slot of the latest that its admissions can have been.
      adopt = function(now, old_used, old_counts, old_start_of, old_pace, old_micros)
        if pace == old_pace and micros == old_micros then
          return load(old_used, 0, old_counts, now)
        end
        local moved, last, sum = {}, nil, 0
        for position = 1, #old_counts, 16 do
          local number, count = unpack('<I8I8', old_counts, position)
          number = slot_of(math.min(old_start_of(number + 1) - 1, now))
          sum = number == last and sum + count or count
          moved[number == last and #moved or #moved + 1] = pack('<I8I8', number, sum)
          last = number
        end
        return load(old_used, 0, table.concat(moved), now)
      end,
    }
  end

  return load, view, save, seldom
end
