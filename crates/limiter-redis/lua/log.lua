-- The sliding log, a sorted set. The key's record is the member at rank 0. Each other member is an
-- admission's time and the running total after it, scored by that time. Totals wrap; only
-- differences are used.
algorithms.s = function(permits, span)
  local WRAP = 2 ^ 52
  -- These keep one step short however long the log is.
  local MOST_TRIMMED, MOST_REWRITTEN = 256, 128
  local key, at, total, used, newest_at
  local expired -- how many entries no longer count but are still in the set
  local added, removed -- what `write` has to pass to ZADD and ZREM

  local function entries(first, last) return call('ZRANGE', key, digits(first), digits(last)) end

  local function parse(member)
    if not member or #member ~= 16 then error(BAD_VALUE) end
    return unpack('<I8I8', member)
  end

  -- The time of the entry at `rank`, and the cost of all later ones.
  local function entry(rank)
    local time, running_total = parse(entries(rank, rank)[1])
    return time, (total - running_total) % WRAP
  end

  local function add(time, running_total)
    added[#added + 1] = time
    added[#added + 1] = pack('<I8I8', time, running_total % WRAP)
  end

  local function forget_expired()
    expired = newest_at and at >= span and call('ZCOUNT', key, '0', at - span) or 0
    if expired > 0 then used = min(used, (select(2, entry(expired)))) end
  end

  -- The first entry that has at most `most` after it. It is usually the first that is live.
  local function pivot(most)
    local time, later = entry(expired + 1)
    if later <= most then return time, later end
    local low, high = expired + 2, call('ZCARD', key) - 1
    while low < high do
      local middle = math.floor((low + high) / 2)
      if select(2, entry(middle)) <= most then high = middle else low = middle + 1 end
    end
    return entry(low)
  end

  return {
    read = function(name) return call('ZRANGE', name, '0', '0')[1] end,

    -- ZADD goes first: a server that is out of memory refuses only a script's first write.
    write = function(record, ttl, old_record)
      call('ZADD', key, '-1', record, spread(added))
      if old_record and old_record ~= record then removed[#removed + 1] = old_record end
      if removed[1] then call('ZREM', key, spread(removed)) end
      call('PEXPIRE', key, ttl)
      if expired > 0 then call('ZREMRANGEBYRANK', key, '1', digits(min(expired, MOST_TRIMMED))) end
    end,

    -- For `connect`, so that a missing permission shows there.
    rehearse = function(name)
      call('ZCOUNT', name, '0', '0')
      call('ZREM', name, call('ZCARD', name))
      call('ZREMRANGEBYRANK', name, '1', '0')
    end,

    load = function(x, y, tail, now, _, name)
      if tail ~= '' and #tail ~= 8 then error(BAD_VALUE) end
      key, at, total, used, added, removed = name, now, x, y, {}, {}
      newest_at = tail ~= '' and unpack('<I8', tail) or nil
      if used > 0 and not newest_at then error(BAD_VALUE) end
      forget_expired()
    end,

    dump = function() return total, used, newest_at and pack('<I8', newest_at) or '' end,

    room = function() return permits - used end,

    view = function(granted, now, unmet)
      local pivot_at, after_pivot = newest_at or 0, 0
      if unmet and used > 0 and unmet < permits then pivot_at, after_pivot = pivot(permits - unmet) end
      return pack('<HI8I8I8I8I8I8', granted, now, at,
        used, newest_at or 0, pivot_at, min(after_pivot, used))
    end,

    charge = function(cost)
      cost = min(cost, MOST_PERMITS - used)
      if cost <= 0 then return end
      if newest_at == at then removed[1] = pack('<I8I8', at, total) end
      total, used, newest_at = (total + cost) % WRAP, used + cost, at
      add(at, total)
    end,

    refund = function(amount, receipt)
      local rank = call('ZCOUNT', key, '0', receipt.at)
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
      local rewritten = entries(rank, -1)
      for index, member in ipairs(rewritten) do
        local entry_at, running_total = parse(member)
        if index > 1 or amount < cost then add(entry_at, running_total - amount) end
        removed[index] = member
      end
      total = (total - amount) % WRAP
      if not added[1] then newest_at = rank > 1 and entry(rank - 1) or nil end
    end,

    idle_at = function() return used > 0 and newest_at + span or 0 end,

    export = function() return key, total, used, newest_at end,

    adopt = function(now, ...)
      at, added, removed, key, total, used, newest_at = now, {}, {}, ...
      forget_expired()
    end,
  }
end
