-- The fixed window. With nothing used, it is the window that an admission would open.
algorithms.f = function(permits, period, margin, aligned)
  local overhang = aligned == 1 and 0 or margin
  local at, closes_at, used

  local function closing_time(opened)
    return (aligned == 1 and opened - opened % period or opened) + period + overhang
  end

  return {
    load = function(x, y, tail, now)
      if tail ~= '' then error(BAD_VALUE) end
      at, closes_at, used = now, x, y
      if at >= closes_at or used == 0 then closes_at, used = closing_time(at), 0 end
    end,

    dump = function() return closes_at, used, '' end,

    room = function() return closes_at - at > margin + overhang and permits - used or 0 end,

    view = function(granted, now)
      local opened = max(closes_at - period - overhang, 0)
      return pack('<HI8I8I8I8I8', granted, now, at, opened, used, closes_at)
    end,

    charge = function(cost) used = min(used + cost, MOST_PERMITS) end,

    refund = function(amount, receipt)
      if at < receipt.view[3] and closes_at <= closing_time(receipt.at) then
        used = max(used - amount, 0)
      end
    end,

    idle_at = function() return used > 0 and closes_at or 0 end,

    -- An aligned window does not know when in its period it was used: it may have been just now.
    export = function()
      return used, closes_at, aligned == 1 and at or closes_at - period - overhang
    end,

    adopt = function(now, old_used, old_closes_at, opened)
      at, used = now, old_used
      closes_at = closing_time((aligned == 1 or used == 0) and at or opened)
      if closes_at <= at then closes_at = min(old_closes_at, closing_time(at)) end
    end,
  }
end
