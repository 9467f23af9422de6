-- Taking steps: reading a key's record, acting on it and writing it back. It is one function because
-- Redis would make any others anew for every call.
--
-- Each argument after the first is a run of `count` keys that take the same step. But `width` arguments
-- in a row can be a joint run, in which each `width` keys in a row are charged all or none. Such a group
-- is charged as if it passed, with its writes held back, and is taken again if a limit is short.

-- The keys of the group that is being taken, so that a failure can be that of them all.
local group_first, group_last

-- Takes the steps that `replies` does not have yet.
local function take_steps(replies, server_clock, is_real, grace, nonce, last_veto)
  local CHECK, GUARD, TAKE, RESERVE, SETTLE, RENEW, BLOCK, RESET, REHEARSE = 1, 2, 3, 4, 5, 6, 7, 8, 9
  local TURN, WAIT = 10, 11
  local SHORTEST_STEP_BACK = 1e6 -- through a shorter one, a key's time stands still
  local keys, call, first = KEYS, redis.call, 1
  local loaded_head, layout, load, view, save, extras, set
  local algorithms -- the others that this call has used, by head
  local ttl_millis, ttl = 0, nil

  local run, runs = 2, #ARGV
  -- In a joint run: which limit of the group, the groups that are done, and each argument's fields.
  local member, groups, fields = 0, 0, nil
  -- The most requests that the group's limits have all had room for, and whether that has just fallen.
  local most, is_short
  local held, writes -- the group's new values by key, and the writes that it has held back

  while run <= runs do
    local own = fields and fields[member]
      or { unpack('<HBBBHHI8I8I8I8I8I8I8Bc0Bc0', ARGV[run + member]) }
    -- A head is how a record of format 1 begins: a 1, the algorithm's letter and its settings.
    local count, width, action, paced, times, first_guard, cost, as_of, starting_level, starting_age,
      period, low_span, high_span, head, own_calendar, extra = spread(own)
    local argument, last = ARGV[run + member], first + count - 1
    if width > 1 then
      fields = fields or {}
      fields[member], last = own, first
      if member == 0 then
        group_first, group_last, most, held, writes = first, first + width - 1, most or times, {}, {}
      end
    end
    calendar = own_calendar
    if head ~= loaded_head then
      if loaded_head then
        algorithms = algorithms or {}
        algorithms[loaded_head] = algorithms[loaded_head] or { layout, load, view, save, extras, set }
      end
      if algorithms and algorithms[head] then
        layout, load, view, save, extras, set = spread(algorithms[head], 1, 6)
      else
        layout = string.format('<c%dI8I8I8B', #head)
        load, view, save, extras, set = algorithm_of(head:sub(2, 2), head, true)
      end
      loaded_head = head
    end
    local distance, receipt_number, lasts = 0, 0, 0
    if action >= TURN then
      -- Its run has no other key.
      if first >= #replies then
        local is_vetoed = action == TURN and last_veto >= first_guard
        local passed = is_vetoed
          or take_turn(keys[first], server_clock, action == WAIT, cost, unpack('<I8I8I8I8', argument, extra))
        replies[first + 1] = passed and '\1\0' or '\0\0'
        if not passed then last_veto = first end
      end
      last = 0
    elseif action == RESERVE or as_of > 0 then
      distance, receipt_number, lasts = unpack('<I8I8I8', argument, extra)
    end

    for index = first < #replies and #replies or first, last do
      local key, value = keys[index], nil
      if action == RESET then
        call('UNLINK', key)
      elseif set then
        value = set.read(key)
      else
        value = held and held[key] or call('GET', key)
      end
      -- Once the server's clock has stepped back, the key's own runs ahead of it by `skew`.
      local content, form, skew, clock = value, value and value:byte(), 0, server_clock
      if form == 4 then
        if #value < 10 then error('BADVALUE') end
        content, form, skew = value:sub(10), value:byte(10), unpack('<I8', value, 2)
        clock = clock + skew
      end

      -- `epoch` tells this life of the key from one before a reset, and is what a receipt is checked
      -- against. The two counts after it are for 0.1.0's receipts, which may share the key.
      local blocked_until, epoch, revision, refunded, earlier, shared_block, in_lane
      -- A key's time never goes back. Under a block, its state is as of the block's end: `at`.
      local now, at, is_changed, room, is_delayed = clock, nil, false
      if as_of > 0 and as_of < clock then now = math.max(as_of, clock - MAX_LATENESS - distance) end
      local may_move = true
      -- The state is loaded again if it turns out to be wanted for a later time.
      repeat
        local record, later = content, nil
        blocked_until, epoch, revision, refunded, earlier, shared_block = 0, 0, 0, 0, nil, 0
        if high_span > 0 or form == 3 and not set then
          record, shared_block, in_lane = lane_of(record, head, period, low_span, high_span, clock - distance)
        end

        -- Whoever blocks a key need not know its plan, so a block goes by the stored settings. Its run
        -- has no other key.
        if action == BLOCK and record and #record > #head and record:sub(2, #head) ~= head:sub(2) then
          local stored_head = '\1' .. record:sub(2, #head)
          load, view, save, extras, set = stored_algorithm_of(head, stored_head)
          head, loaded_head = stored_head, nil
        end

        if record then
          if #record < #head + 25 then error('BADVALUE') end
          local stored_head, since, x, y, has_ledger, position = unpack(layout, record)
          if since > now then now = since end
          at = now
          if has_ledger ~= 0 then
            if has_ledger ~= 1 or #record < position + 31 then error('BADVALUE') end
            blocked_until, epoch, revision, refunded, position = unpack('<I8I8I8I8', record, position)
            since, at = math.max(since, blocked_until), math.max(now, blocked_until)
          end
          if shared_block > at then at = shared_block end
          if at > END_OF_TIME or x >= 2 ^ 53 or y >= 2 ^ 53 then error('BADVALUE') end
          local note, is_whole
          if stored_head ~= head and stored_head:byte() == 2 then
            is_whole, note, earlier, position = pcall(unpack, '<I4c0I4c0', record, position)
            if not is_whole or earlier ~= '' and (#earlier < 16 or not extras().edges) then
              error('BADVALUE')
            end
            stored_head, note = '\1' .. stored_head:sub(2), note ~= '' and note or nil
            if earlier == '' then
              earlier = nil
            elseif unpack('<I8', earlier) <= at then
              earlier, note = nil, nil
            end
          end
          local tail = position > #record and '' or record:sub(position)
          if stored_head == head then
            room, is_delayed = load(x, y, tail, note, at, since, key)
          else
            local has_lapsed
            has_lapsed, earlier, room, is_delayed = changes_for(head).convert(
              load, extras(), stored_head, earlier, x, y, tail, note, at, since, key)
            epoch, revision, is_changed = has_lapsed and 0 or epoch, revision + 1, action > CHECK
          end
        else
          -- That it is gone shows only that it has been idle for this long.
          if now < clock - MAX_LATENESS then now = clock - MAX_LATENESS end
          at = shared_block > now and shared_block or now
          room, is_delayed = load(starting_level, 0, '', nil, at, clock - starting_age, key)
        end
        if at > now or is_delayed and paced == 1 or room < 0 then room = 0 end

        if now < clock then
          -- A waiter that was not yet due is tried for when it was, or else for now.
          if room < cost then
            local due = may_move and at == now and extras().due
            later = due and math.min(due(cost, paced == 1), clock) or clock
          end
        elseif now > clock + SHORTEST_STEP_BACK and is_real then
          local step = now - clock
          step = step - step % (extras().repeats_after or 1)
          skew, clock, is_changed = skew + step, clock + step, is_changed or step > 0 and action > CHECK
        end
        now, may_move = later or now, false
      until not later
      if shared_block > blocked_until then blocked_until = shared_block end

      local reply, charge, refund, receipt = '\0\0', 0, 0, nil
      if action <= RESERVE then
        local granted, unmet = most or times, nil
        if room < cost * (granted < times and granted + 1 or times) then
          local fitting = (room - room % cost) / cost
          if most and fitting < most then most, is_short = fitting, member > 0 end
          granted, unmet = fitting, (fitting + 1) * cost
          if action == CHECK or action == GUARD then last_veto = index end
        end
        if action < TAKE or cost == 0 or first_guard > 0 and last_veto >= first_guard then
          granted = 0
        end
        reply, charge = view(granted, now, unmet), granted * cost
        if action == RESERVE then
          local open = granted > 0 and extras().open
          if epoch == 0 and granted > 0 then epoch = nonce + index end
          reply = reply .. pack('<I8I8', granted > 0 and epoch or 0, open and open(cost, receipt_number, lasts) or 0)
        end
      elseif action <= RENEW then
        local own_extras, charged_at, estimate, its_epoch, tag = extras(), unpack('<I8I8I8I8', argument, extra)
        charge, receipt = math.max(cost - estimate, 0), { at = charged_at, cost = estimate, tag = tag }
        if action == RENEW then
          is_changed = true
          own_extras.renew(receipt)
        elseif own_extras.find and own_extras.find(receipt) or not own_extras.find and its_epoch == epoch and epoch > 0 then
          refund = math.max(estimate - cost, 0)
          if refund > 0 then own_extras.refund(refund, receipt) end
          if own_extras.close then own_extras.close(receipt) end
          refunded, is_changed = (refunded + refund) % 2 ^ 52, true
        end
      elseif action == BLOCK and math.min(now + cost, END_OF_TIME) > at then
        blocked_until, is_changed = math.min(now + cost, END_OF_TIME), true
        local hold = extras().hold
        if hold then hold(blocked_until) end
      elseif action == REHEARSE and set then
        extras().rehearse()
      end

      if is_changed or charge > 0 then
        local start, has_ledger, x, y, tail, note, ends = head, 0, save(charge)
        -- Format 2 is written only for what format 1 cannot hold.
        if note or earlier then
          if earlier then
            earlier = changes_for(head).update(earlier, at, charge, refund, receipt)
            ends = math.max(ends, (unpack('<I8', earlier)))
          end
          note, earlier, start = note or '', earlier or '', '\2' .. head:sub(2)
          tail = pack('<I4c0I4c0c0', #note, note, #earlier, earlier, tail)
        end
        if epoch > 0 or blocked_until > now then
          has_ledger, ends = 1, math.max(ends, blocked_until)
          tail = pack('<I8I8I8I8', blocked_until, epoch, revision, refunded) .. tail
        end
        if ends > END_OF_TIME then ends = END_OF_TIME elseif ends < clock then ends = clock end
        -- `pack` would copy the strings byte by byte.
        local new_record = start .. pack('<I8I8I8B', now, x, y, has_ledger) .. tail
        if in_lane then new_record, ends = in_lane(new_record, ends, blocked_until, action == BLOCK) end
        if skew > 0 then new_record = pack('<BI8c0', 4, skew, new_record) end
        -- Writing a number out is slow, so the last one serves while it is at most 1/64 too long.
        -- It is written here because some servers would give a round number an exponent.
        local life = (ends - clock + grace + 2 * distance) / 1000 + 1
        if life > ttl_millis or life + life / 64 < ttl_millis then
          ttl_millis = life + life / 128
          ttl = string.format('%d', ttl_millis)
        end
        if held then
          writes[#writes + 1], held[key] = { key, ttl, new_record, set, value }, new_record
        elseif set then
          set.write(new_record, ttl, value)
        else
          call('PSETEX', key, ttl, new_record)
        end
      elseif held then
        held[key] = value
      end
      replies[index + 1] = reply
    end

    if width == 1 then
      first, run = first + count, run + 1
    elseif is_short then
      for index = first, group_first, -1 do replies[index + 1] = nil end
      first, member, is_short = group_first, 0, false
    elseif member + 1 < width then
      first, member = first + 1, member + 1
    else
      -- Of several limits in one key, the last write has them all.
      for index = 1, #writes do
        local key, life, record, its_set, old_record = spread(writes[index], 1, 5)
        if its_set then
          its_set.write(record, life, old_record)
        elseif held[key] == record then
          call('PSETEX', key, life, record)
        end
      end
      first, member, groups, most, held, group_first, group_last = first + 1, 0, groups + 1, nil, nil, nil, nil
      if groups == count then run, groups, fields = run + width, 0, nil end
    end
  end
end
