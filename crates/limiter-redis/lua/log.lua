-- The sliding log, a sorted set. The key's record is the member at rank 0. Each other member is an
-- admission's time and the running total after it, scored by that time, or a block of those.
-- Totals wrap; only differences are used.
if letter == 's' then
  local WRAP = 2 ^ 52
  -- These keep one step short however long the log is.
  local MOST_TRIMMED, MOST_REWRITTEN, MOST_UNJOINED = 64, 128, 2304
  local permits, span = unpack('<I8I8', head, 3)
  local call, min, max = redis.call, math.min, math.max
  local key, at, total, used, newest_at
  local entry_at -- of a charge, which is after `at` for a lease and for what joins its entry
  local kept -- `used`, and what only earlier settings with a longer span would count
  local longer_permits, longer_span, longer_until
  local deep_refunds
  local expired, unwanted -- how many entries in the set no longer count, and can be removed
  local added, removed -- what `write` has to pass to ZADD and ZREM

  local blocks, stored, count_up_to, excerpt_from
  local trimmed, joined_from -- the members that `write` has to remove, and the first of a new block

  local function count() return call('ZCARD', key) - 1 + blocks * (BLOCK_ENTRIES - 1) end

  -- The time of the entry at `rank`, and the cost of all later ones.
  local function entry(rank)
    local time, running_total = stored(rank)
    local later = (total - running_total) % WRAP
    return time, deep_refunds and max(later - deep_refunds.after(time), 0) or later
  end

  -- The first rank from `low` on that has no more than `most` after it, or else `high`. It is
  -- usually near the start, so the search widens from there.
  local function first_with(most, low, high)
    local step = 1
    while step >= 1 do
      if low + step <= high and select(2, entry(low + step - 1)) > most then
        low, step = low + step, step * 2
      else
        step = step / 2
      end
    end
    return low
  end

  local function add(time, running_total)
    added[#added + 1] = string.format('%d', time)
    added[#added + 1] = pack('<I8I8', time, running_total % WRAP)
  end

  local function load(x, y, tail, note, now, _, name)
    if #tail ~= 8 and #tail < 16 and (tail ~= '' or y > 0) or note and #note < 24 then error('BADVALUE') end
    key, at, total, used, added, removed = name, now, x, y, {}, {}
    blocks = #tail >= 16 and unpack('<I8', tail, 9) or 0
    stored, count_up_to, excerpt_from = entries_of(key, blocks, #tail > 16 and tail:sub(17) or '')
    longer_until, deep_refunds = 0, note and #note > 24 and deep_refunds_of(note:sub(25))
    if note then longer_permits, longer_span, longer_until = unpack('<I8I8I8', note) end
    if longer_until <= at then longer_permits, longer_span, longer_until = 0, 0, 0 end
    if deep_refunds then deep_refunds.forget(at - max(span, longer_span)) end

    newest_at = tail ~= '' and unpack('<I8', tail) or nil
    entry_at = max(at, newest_at or 0)
    expired = newest_at and count_up_to(at - span) or 0
    if expired > 0 then used = min(used, (select(2, entry(expired)))) end
    kept, unwanted = used, expired
    -- More than the longer quota's permits would only say again that it is used up.
    if longer_span > span and expired > 0 then
      unwanted = count_up_to(at - longer_span)
      kept = max(used, min(y, longer_permits, unwanted > 0 and select(2, entry(unwanted)) or y))
      if kept >= longer_permits then
        unwanted = first_with(kept - 1, unwanted + 1, min(expired, unwanted + 2 * BLOCK_ENTRIES) + 1) - 1
      end
    end
    return permits - used
  end

  local function view(granted, now, unmet)
    local pivot_at, after_pivot = newest_at or 0, 0
    if unmet and used > 0 and unmet < permits then
      -- The first entry that leaves room once it has gone. It is usually the oldest.
      pivot_at, after_pivot = entry(expired + 1)
      if after_pivot + unmet > permits then
        pivot_at, after_pivot = entry(first_with(permits - unmet, expired + 2, count()))
      end
    end
    return pack('<HI8I8I8I8I8I8', granted, now, at,
      used, newest_at or 0, pivot_at, min(after_pivot, used))
  end

  local function save(cost)
    cost = min(cost, MOST_PERMITS - kept)
    if cost > 0 then
      if newest_at == entry_at then removed[1] = pack('<I8I8', entry_at, total) end
      total, used, kept, newest_at = (total + cost) % WRAP, used + cost, kept + cost, entry_at
      add(entry_at, total)
    end
    local joined = blocks * BLOCK_ENTRIES
    trimmed = unwanted < joined and math.floor(unwanted / BLOCK_ENTRIES) or unwanted - joined + blocks
    trimmed, joined_from = min(trimmed, MOST_TRIMMED), nil
    local new_blocks = max(blocks - trimmed, 0)
    if cost > 0 and kept > MOST_UNJOINED and call('ZCARD', key) - max(blocks, trimmed) > MOST_UNJOINED then
      joined_from, new_blocks = new_blocks + 1, new_blocks + 1
    end

    local refunds, note = deep_refunds and deep_refunds.text() or '', nil
    if longer_until > 0 or refunds ~= '' or new_blocks > 0 then
      note = pack('<I8I8I8', longer_permits, longer_span, longer_until) .. refunds
    end
    local tail = newest_at and pack('<I8', newest_at) or ''
    if new_blocks > 0 then tail = tail .. pack('<I8', new_blocks) .. excerpt_from(expired, trimmed) end
    return total, kept, tail, note, max(used > 0 and newest_at + span or 0, longer_until)
  end

  local function extras()
    return {
      open = function(_, _, lasts)
        entry_at = max(entry_at, at + lasts)
        return entry_at
      end,
      refund = function(amount, receipt)
        local rank = count_up_to(receipt.tag)
        if rank <= unwanted then return end
        local time, running_total = stored(rank)
        if time ~= receipt.tag then return end
        -- The oldest entry that is kept may be kept only in part.
        local whole_cost = rank > 1 and (running_total - select(2, stored(rank - 1))) % WRAP
        local cost = kept - select(2, entry(rank))
        if whole_cost then cost = min(cost, whole_cost - (deep_refunds and deep_refunds.at(time) or 0)) end
        amount = min(amount, cost)
        if amount <= 0 then return end
        kept, used = kept - amount, rank > expired and used - amount or used

        -- With no room to note it, the amount comes off the oldest usage. That expires sooner than
        -- this entry does, so the log never counts less than is truly used.
        if rank <= blocks * BLOCK_ENTRIES or count() - rank >= MOST_REWRITTEN then
          deep_refunds = deep_refunds or deep_refunds_of(pack('<I8', 0))
          return deep_refunds.add(time, amount)
        end
        removed = call('ZRANGE', key, string.format('%d', rank - blocks * (BLOCK_ENTRIES - 1)), '-1')
        local is_spent = amount == cost and not (deep_refunds and deep_refunds.at(time) > 0)
        for index, member in ipairs(removed) do
          if #member ~= 16 then error('BADVALUE') end
          local its_time, its_total = unpack('<I8I8', member)
          if index > 1 or not is_spent then add(its_time, its_total - amount) end
        end
        total = (total - amount) % WRAP
        if not added[1] then newest_at = rank > 1 and stored(rank - 1) or nil end
      end,

      export = function()
        local x, y, _, note = save(0)
        local tail = newest_at and pack('<I8I8', newest_at, blocks) or ''
        return key, permits, span, used > 0 and newest_at + span or 0, x, y, tail, note
      end,

      adopt = function(now, name, old_permits, old_span, old_idle_at, x, y, tail, note)
        if old_span > span and old_idle_at > now then
          note = note or pack('<I8I8I8', 0, 0, 0)
          local most, longest, last = unpack('<I8I8I8', note)
          most, longest, last = max(most, old_permits), max(longest, old_span), max(last, old_idle_at)
          note = pack('<I8I8I8', most, longest, last) .. note:sub(25)
        end
        return load(x, y, tail, note, now, now, name)
      end,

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
      if trimmed > 0 then call('ZREMRANGEBYRANK', key, '1', string.format('%d', trimmed)) end
      if joined_from then
        local first, last = string.format('%d', joined_from), string.format('%d', joined_from + BLOCK_ENTRIES - 1)
        local members = call('ZRANGE', key, first, last)
        call('ZREMRANGEBYRANK', key, first, last)
        call('ZADD', key, string.format('%d', (unpack('<I8', members[#members]))), table.concat(members))
      end
    end,
  }

  return load, view, save, extras, set
end
