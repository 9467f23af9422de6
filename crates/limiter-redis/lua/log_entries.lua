-- Finding a sliding log's entries in its sorted set. Redis frees a set member by member, and stalls
-- meanwhile. So the oldest entries of a long log are joined into `blocks` members of BLOCK_ENTRIES
-- each, scored by their last time. Entries are counted from 1.
local BLOCK_ENTRIES = 2047 -- with Redis's header, just under 32 KiB
local function entries_of(key, blocks)
  local joined, block_rank, block = blocks * BLOCK_ENTRIES, nil, nil

  local function member(rank, length)
    rank = string.format('%d', rank)
    local text = redis.call('ZRANGE', key, rank, rank)[1]
    if not text or #text ~= length then error('BADVALUE') end
    return text
  end

  -- An entry's time and running total.
  local function get(number)
    if number > joined then return unpack('<I8I8', member(number - joined + blocks, 16)) end
    local rank = math.ceil(number / BLOCK_ENTRIES)
    if rank ~= block_rank then block_rank, block = rank, member(rank, 16 * BLOCK_ENTRIES) end
    return unpack('<I8I8', block, (number - 1) % BLOCK_ENTRIES * 16 + 1)
  end

  local function count_up_to(time)
    local members = redis.call('ZCOUNT', key, '0', string.format('%d', time))
    if members >= blocks then return members - blocks + joined end
    local count, step = members * BLOCK_ENTRIES, (BLOCK_ENTRIES + 1) / 2
    while step >= 1 do
      if get(count + step) <= time then count = count + step end
      step = step / 2
    end
    return count
  end

  return get, count_up_to
end

