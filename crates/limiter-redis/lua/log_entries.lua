-- Finding a sliding log's entries in its sorted set. Redis frees a set member by member, and stalls
-- meanwhile. So the oldest entries of a long log are joined into `blocks` members of BLOCK_ENTRIES
-- each, scored by their last time. Entries are counted from 1.
--
-- Reading a block costs as much as three decisions. So the record has an `excerpt`: the number of an
-- entry, and a copy of that one and the next few, which are about to expire. It may be empty.
local BLOCK_ENTRIES = 2047 -- with Redis's header, just under 32 KiB
local function entries_of(key, blocks, excerpt)
  local EXCERPT_ENTRIES = 32
  local joined, block_rank, block = blocks * BLOCK_ENTRIES, nil, nil
  local first, last = 1, 0 -- of the excerpt
  if joined >= 2 ^ 53 then error('BADVALUE') end
  if excerpt ~= '' then
    if #excerpt % 16 ~= 8 or #excerpt > 8 + 16 * EXCERPT_ENTRIES then error('BADVALUE') end
    first = unpack('<I8', excerpt)
    last = first + (#excerpt - 8) / 16 - 1
    if first < 1 or last < first or last > joined then error('BADVALUE') end
  end

  local function member(rank, length)
    rank = string.format('%d', rank)
    local text = redis.call('ZRANGE', key, rank, rank)[1]
    if not text or #text ~= length then error('BADVALUE') end
    return text
  end

  -- A string that has the entry, and its position there.
  local function find(number)
    if number > joined then return member(number - joined + blocks, 16), 1 end
    if number >= first and number <= last then return excerpt, (number - first) * 16 + 9 end
    local rank = math.ceil(number / BLOCK_ENTRIES)
    if rank ~= block_rank then block_rank, block = rank, member(rank, 16 * BLOCK_ENTRIES) end
    return block, (number - 1) % BLOCK_ENTRIES * 16 + 1
  end

  -- An entry's time and running total.
  local function get(number) return unpack('<I8I8', find(number)) end

  local function count_up_to(time)
    local count, most, step = first - 1, last, EXCERPT_ENTRIES / 2
    if last == 0 or get(last) <= time or first > 1 and get(first) > time then
      local members = redis.call('ZCOUNT', key, '0', string.format('%d', time))
      if members >= blocks then return members - blocks + joined end
      count, most, step = members * BLOCK_ENTRIES, joined, (BLOCK_ENTRIES + 1) / 2
    end
    while step >= 1 do
      if count + step <= most and get(count + step) <= time then count = count + step end
      step = step / 2
    end
    return count
  end

  -- The excerpt from `number` on, as it is to be once `trimmed` blocks have gone.
  local function excerpt_from(number, trimmed)
    local gone = trimmed * BLOCK_ENTRIES
    if number <= gone then number = gone + 1 end
    if number > joined then return '' end
    -- One entry alone cannot show where expiry has got to, so more are read from its block.
    if number == last then last = 0 end
    local text, position = find(number)
    return pack('<I8', number - gone) .. text:sub(position, position + 16 * EXCERPT_ENTRIES - 1)
  end

  return get, count_up_to, excerpt_from
end

