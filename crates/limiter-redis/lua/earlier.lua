-- `algorithm_of` the settings that a record holds, where `head` was expected. They cannot be trusted yet.
local function stored_algorithm_of(head, stored_head)
  local settings = { unpack('<' .. ('I8'):rep((#head - 2) / 8), stored_head, 3) }
  if stored_head:sub(1, 2) ~= head:sub(1, 2) or settings[1] * settings[2] == 0
    or math.max(spread(settings)) > MOST_PERMITS then error('BADVALUE') end
  return algorithm_of(head:sub(2, 2), stored_head, false)
end

-- Changes of settings. A window keeps the counts that it leaves, as limiter-window's earlier.rs
-- explains. `earlier` is until when they are kept and the time of the last charge, then each one's
-- head, x, y, tail and note. For this, a window's `extras()` also has:
--
--   edges                      its settings but for the permits; counts with the same are alike
--   leave()                    `save(0)`, for counts that are being left
--   save_aside(cost)           `save`, for counts that have been left
--   resume(x, y, tail, note, at, last_charge)   `load`, for counts that are taken up again
--   adopt(at, last_charge, ...)
--   expiry()                   when an admission made now would expire
local function changes_for(head)
  local MOST_KEPT, SHORTEST_KEEP, ENTRY = 7, 600e6, '<c' .. #head .. 'I8I8I4c0I4c0'

  local function stored_extras(stored_head)
    local load, _, save, extras = stored_algorithm_of(head, stored_head)
    return load, save, extras()
  end

  local function written(stored_head, x, y, tail, note)
    return pack(ENTRY, stored_head, x, y, #tail, tail, #(note or ''), note or '')
  end

  -- Each entry's fields, with its text last.
  local function entries(earlier)
    local list, position = {}, 17
    while position <= #earlier do
      local is_whole, stored_head, x, y, tail, note, after = pcall(unpack, ENTRY, earlier, position)
      if not is_whole or #list == MOST_KEPT or x >= 2 ^ 53 or y >= 2 ^ 53 then error('BADVALUE') end
      list[#list + 1] = { stored_head, x, y, tail, note ~= '' and note, earlier:sub(position, after - 1) }
      position = after
    end
    return list
  end

  return {
    -- Charges `cost` to each of the counts, after giving each `refund` of `receipt`.
    update = function(earlier, at, cost, refund, receipt)
      local kept_until, last_charge = unpack('<I8I8', earlier)
      local texts = { pack('<I8I8', kept_until, cost > 0 and at or last_charge) }
      for _, entry in ipairs(entries(earlier)) do
        local load, _, own_extras = stored_extras(entry[1])
        load(entry[2], entry[3], entry[4], entry[5] or nil, at, at)
        if refund > 0 then own_extras.refund(refund, receipt) end
        texts[#texts + 1] = written(entry[1], own_extras.save_aside(cost))
      end
      return table.concat(texts)
    end,

    -- `load` for a state that was stored under `old_head`. Returns whether all its usage had
    -- expired, the new `earlier`, and the results of `load`.
    convert = function(load, own_extras, old_head, earlier, x, y, tail, note, at, since, key)
      local old_load, old_save, old_extras = stored_extras(old_head)
      old_load(x, y, tail, note, at, since, key)
      local idle_at = select(5, old_save(0))
      local has_lapsed = idle_at <= at and not earlier
      if not own_extras.edges then
        if has_lapsed then old_load(x, y, tail, nil, at, since, key) end
        return has_lapsed, nil, own_extras.adopt(at, old_extras.export())
      elseif has_lapsed then
        return true, nil, load(0, 0, '', nil, at, at)
      elseif own_extras.edges == old_extras.edges then
        return false, earlier, load(x, y, tail, note, at, since)
      end

      local kept_until, last_charge, texts, wanted = 0, at, {}, nil
      if earlier then kept_until, last_charge = unpack('<I8I8', earlier) end
      for _, entry in ipairs(entries(earlier or '')) do
        if select(3, stored_extras(entry[1])).edges == own_extras.edges then
          wanted = entry
        else
          texts[#texts + 1] = entry[6]
        end
      end
      if #texts == MOST_KEPT then table.remove(texts, 1) end
      texts[#texts + 1] = written(old_head, old_extras.leave())
      local room = wanted and own_extras.resume(wanted[2], wanted[3], wanted[4], wanted[5] or nil, at, last_charge)
        or own_extras.adopt(at, last_charge, old_extras.export())
      kept_until = math.max(kept_until, idle_at, own_extras.expiry(), at + SHORTEST_KEEP)
      return false, pack('<I8I8', kept_until, last_charge) .. table.concat(texts), room
    end,
  }
end
