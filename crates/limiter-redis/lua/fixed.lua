-- The fixed window. With nothing used, it is the window that an admission would open.
if letter == 'f' then
  local permits, period, margin, aligned = unpack('<I8I8I8I8', head, 3)
  local overhang = aligned == 1 and 0 or margin
  local at, closes_at, used

  local function closing_time(opened)
    return (aligned == 1 and opened - opened % period or opened) + period + overhang
  end

  local function load(x, y, tail, now)
    if tail ~= '' then error('BADVALUE') end
    at, closes_at, used = now, x, y
    if at >= closes_at or used == 0 then closes_at, used = closing_time(at), 0 end
    return closes_at - at > margin + overhang and permits - used or 0
  end

  local function view(granted, now)
    local opened = math.max(closes_at - period - overhang, 0)
    return pack('<HI8I8I8I8I8', granted, now, at, opened, used, closes_at)
  end

  local function save(cost)
    return closes_at, math.min(used + cost, MOST_PERMITS), '', used + cost > 0 and closes_at or 0
  end

  local function seldom()
    return {
      refund = function(amount, receipt)
        -- After two changes of settings, the window may have closed and opened again unseen.
        if receipt.changes_since > 1 then return end
        if at < receipt.view[3] and closes_at <= closing_time(receipt.at) then
          used = math.max(used - amount, 0)
        end
      end,

      -- An aligned window does not know when in its period it was used: it may have been just now.
      export = function()
        return used, closes_at, aligned == 1 and at or closes_at - period - overhang
      end,

      adopt = function(now, old_used, old_closes_at, opened)
        local closes = closing_time(aligned == 1 and now or opened)
        if closes <= now then closes = math.min(old_closes_at, closing_time(now)) end
        return load(closes, old_used, '', now)
      end,
    }
  end

  return load, view, save, seldom
end
