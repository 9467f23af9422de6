-- A key that holds several limits of one algorithm, as limiter-store's `Lane` explains. `stored` is a
-- 3 and the end of their block, then each limit's period, when it can go, and its record. A record that
-- was stored alone has the period 0 until a limit takes it over: one with `high` of 0, or with the
-- record's span from `low` to `high`.
--
-- Returns the record of the limit with `period`, the block's end, and a function that puts a new record
-- in its place. That returns the key's value, and when that can go.
local function lane_of(stored, head, period, low, high, clock)
  if not stored then
    stored = pack('<BI8', 3, 0)
  elseif stored:byte() ~= 3 then
    local has_ledger = #stored >= #head + 33 and stored:byte(#head + 25) == 1
    local block_end = has_ledger and math.min(unpack('<I8', stored, #head + 26), END_OF_TIME) or 0
    stored = pack('<BI8I8I8I4c0', 3, block_end, 0, 0, #stored, stored)
  elseif #stored < 9 then
    error('BADVALUE')
  end

  local position, blocked_until, others_end = 10, unpack('<I8', stored, 2), 0
  local own, own_period, own_end, from, to
  while position <= #stored do
    if position + 19 > #stored or blocked_until > END_OF_TIME then error('BADVALUE') end
    local its_period, ends, length, start = unpack('<I8I8I4', stored, position)
    local after = start + length
    if after > #stored + 1 then error('BADVALUE') end
    if its_period > 0 and ends + MAX_LATENESS <= clock then
      stored, after = stored:sub(1, position - 1) .. stored:sub(after), position
    else
      local is_own = its_period == period or its_period == 0 and high == 0 and not own
      if its_period == 0 and high > 0 then
        if length < #head then error('BADVALUE') end
        local letter, record = head:sub(2, 2), stored:sub(start, after - 1) .. '\0\0\0\0\0\0\0\0'
        local first, second, third, fourth = unpack('<I8I8I8I8', record, 3)
        local span = letter == 'f' and second or (letter == 'w' and fourth or third) * second / first
        is_own = not own and span >= low and span < high
      end
      if is_own then
        own, own_period, from, to = stored:sub(start, after - 1), its_period, position, after
        own_end, ends = ends, own_end or 0
      end
      if ends > others_end then others_end = ends end
    end
    position = after
  end

  return own, blocked_until, function(record, ends, block_end, keeps_period)
    local before, rest = stored:sub(10, (from or 0) - 1), to and stored:sub(to) or ''
    if high == 0 and before == '' and rest == '' then return record, ends end
    local start = block_end > blocked_until and pack('<BI8', 3, block_end) or stored:sub(1, 9)
    local value = start .. before .. pack('<I8I8I4', keeps_period and own_period or period, ends, #record)
      .. record .. rest
    return value, ends > others_end and ends or others_end
  end
end
