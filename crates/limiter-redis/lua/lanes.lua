-- A key that holds several limits of one algorithm, as limiter-store's `Lane` explains. `stored` is a
-- 3 and the end of their block, then each limit's period, when it can go, and its record. A record that
-- was stored alone has the period 0 until a limit takes it over: one with `high` of 0, or with the
-- record's span from `low` to `high`.
--
-- Returns the record of the limit with `period`, the block's end, and a function that puts a new record
-- in its place. That returns the key's value, and when that can go.
local function lane_of(stored, head, period, low, high, clock)
  local ENTRY, entries, blocked_until = '<I8I8I4c0', {}, 0
  if stored and stored:byte() == 3 then
    if #stored < 9 then error('BADVALUE') end
    local position = 10
    blocked_until = unpack('<I8', stored, 2)
    while position <= #stored do
      local is_whole, its_period, ends, record, after = pcall(unpack, ENTRY, stored, position)
      if not is_whole or blocked_until > END_OF_TIME then error('BADVALUE') end
      if its_period == 0 or ends + MAX_LATENESS > clock then
        entries[#entries + 1] = { its_period, ends, record }
      end
      position = after
    end
  elseif stored then
    entries[1] = { 0, 0, stored }
    if #stored >= #head + 33 and stored:byte(#head + 25) == 1 then
      blocked_until = math.min(unpack('<I8', stored, #head + 26), END_OF_TIME)
    end
  end

  local function span(record)
    if #record < #head then error('BADVALUE') end
    local letter, first, second, third, fourth = head:sub(2, 2), unpack('<I8I8I8I8', record .. '\0\0\0\0\0\0\0\0', 3)
    return letter == 'f' and second or (letter == 'w' and fourth or third) * second / first
  end

  local own
  for index, entry in ipairs(entries) do
    local is_taken = entry[1] == 0 and (high == 0 or span(entry[3]) >= low and span(entry[3]) < high)
    if entry[1] == period or is_taken and not own then own = index end
  end

  return own and entries[own][3], blocked_until, function(record, ends, block_end, keeps_period)
    entries[own or #entries + 1] = { keeps_period and own and entries[own][1] or period, ends, record }
    if high == 0 and #entries == 1 then return record, ends end
    local texts = { pack('<BI8', 3, math.max(blocked_until, block_end)) }
    for index, entry in ipairs(entries) do
      texts[index + 1], ends = pack(ENTRY, entry[1], entry[2], #entry[3], entry[3]), math.max(ends, entry[2])
    end
    return table.concat(texts), ends
  end
end
