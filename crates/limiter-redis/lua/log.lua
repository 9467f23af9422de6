-- The sliding log, a sorted set. The key's record is the member at rank 0. Each other member is an
-- admission's time and the running total after it, scored by that time. Totals wrap; only
-- differences are used.
if letter == 's' then
  local WRAP = 2 ^ 52
  -- These keep one step short however long the log is.
  local MOST_TRIMMED, MOST_REWRITTEN = 64, 128
  local permits, span = unpack('<I8I8', head, 3)
  local call, min = redis.call, math.min
  local key, at, total, used, newest_at
  local expired -- how many entries no longer count but are still in the set
  local added, removed -- what `write` has to pass to ZADD and ZREM

  local function parse(member)
    if not member or #member ~= 16 then error('BADVALUE') end
    return unpack('<I8I8', member)
  end

  -- The time of the entry at `rank`, and the cost of all later ones.
  local function entry(rank)
    rank = string.format('%d', rank)
    local time, running_total = parse(call('ZRANGE', key, rank, rank)[1])
    return time, (total - running_total) % WRAP
  end

  local function add(time, running_total)
    added[#added + 1] = string.format('%d', time)
    added[#added + 1] = pack('<I8I8', time, running_total % WRAP)
  end

  local function count_up_to(time) return call('ZCOUNT', key, '0', string.format('%d', time)) end

  local function load(x, y, tail, now, _, name)
    if #tail ~= 8 and (tail ~= '' or y > 0) then error('BADVALUE') end
    key, at, total, used, added, removed = name, now, x, y, {}, {}
    newest_at = tail ~= '' and unpack('<I8', tail) or nil
    expired = newest_at and count_up_to(at - span) or 0
    if expired > 0 then used = min(used, (select(2, entry(expired)))) end
    return permits - used
  end

  local function view(granted, now, unmet)
    local pivot_at, after_pivot = newest_at or 0, 0
    if unmet and used > 0 and unmet < permits then
      -- The first entry that leaves room once it has gone. It is usually the oldest.
      pivot_at, after_pivot = entry(expired + 1)
      if after_pivot + unmet > permits then
        local low, high = expired + 2, call('ZCARD', key) - 1
        while low < high do
          local middle = math.floor((low + high) / 2)
          local _, later = entry(middle)
          if later + unmet <= permits then high = middle else low = middle + 1 end
        end
        pivot_at, after_pivot = entry(low)
      end
    end
    return pack('<HI8I8I8I8I8I8', granted, now, at,
      used, newest_at or 0, pivot_at, min(after_pivot, used))
  end

  local function save(cost)
    cost = min(cost, MOST_PERMITS - used)
    if cost > 0 then
      if newest_at == at then removed[1] = pack('<I8I8', at, total) end
      total, used, newest_at = (total + cost) % WRAP, used + cost, at
      add(at, total)
    end
    local tail = newest_at and pack('<I8', newest_at) or ''
    return total, used, tail, used > 0 and newest_at + span or 0
  end

  local function seldom()
    return {
      refund = function(amount, receipt)
        local rank = count_up_to(receipt.at)
        if rank <= expired then return end
        local time, later = entry(rank)
        if time ~= receipt.at then return end
        local cost = (rank > expired + 1 and select(2, entry(rank - 1)) or used) - later
        amount = min(amount, cost, used - later)
        if amount <= 0 then return end
        used = used - amount

        -- With too many totals to lower, the amount comes off the oldest usage. That expires sooner
        -- than this entry does, so the log never counts less than is truly used.
        if call('ZCARD', key) - rank > MOST_REWRITTEN then return end
        removed = call('ZRANGE', key, string.format('%d', rank), '-1')
        for index, member in ipairs(removed) do
          local entry_at, running_total = parse(member)
          if index > 1 or amount < cost then add(entry_at, running_total - amount) end
        end
        total = (total - amount) % WRAP
        if not added[1] then newest_at = rank > 1 and entry(rank - 1) or nil end
      end,

      export = function() return key, save(0) end,

      adopt = function(now, name, x, y, tail) return load(x, y, tail, now, now, name) end,

      -- The commands that only a long log needs, so that `connect` finds a missing permission.
      rehearse = function()
        call('ZREM', key, call('ZCARD', key))
        call('ZREMRANGEBYRANK', key, '1', '0')
      end,
    }
  end

  local set = {
    read = function(name) return call('ZRANGE', name, '0', '0')[1] end,

    -- ZADD goes first: a server that is out of memory refuses only a script's first write.
    write = function(record, ttl, old_record)
      call('ZADD', key, '-1', record, spread(added))
      if old_record and old_record ~= record then removed[#removed + 1] = old_record end
      if removed[1] then call('ZREM', key, spread(removed)) end
      call('PEXPIRE', key, ttl)
      if expired > 0 then
        call('ZREMRANGEBYRANK', key, '1', string.format('%d', min(expired, MOST_TRIMMED)))
      end
    end,
  }

  return load, view, save, seldom, set
end
