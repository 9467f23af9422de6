-- The lockout's rule. `attempts` holds the time of each attempt that counts, 8 bytes, oldest first.
algorithms.b = function(failures, period, first_ban, longest_ban, factor)
  local memory = factor > 1 and longest_ban or 0
  local at, attempts, banned_until, bans_served, bans_forgotten_at

  local function attempt(position) return (unpack('<I8', attempts, position)) end
  local function newest() return attempts ~= '' and attempt(#attempts - 7) or 0 end

  local function forget_expired()
    local first = 1
    while first < #attempts and attempt(first) + period <= at do first = first + 8 end
    attempts = attempts:sub(first)
  end

  local function ban_if_due()
    if banned_until > 0 or #attempts / 8 < failures then return end
    local ban = first_ban
    for _ = 1, min(bans_served, 53) do ban = min(ban * factor, longest_ban) end
    banned_until = at + ban
  end

  return {
    load = function(x, y, tail, now)
      if #tail % 8 ~= 0 or #tail > 8008 then error(BAD_VALUE) end
      at, banned_until, bans_forgotten_at = now, x, y
      bans_served, attempts = tail ~= '' and unpack('<I8', tail) or 0, tail:sub(9)
      if at < banned_until then return end
      if banned_until > 0 then
        bans_served, bans_forgotten_at = bans_served + 1, banned_until + memory
        attempts, banned_until = '', 0
      end
      if at >= bans_forgotten_at then bans_served = 0 end
      forget_expired()
    end,

    dump = function()
      return banned_until, bans_forgotten_at, pack('<I8', bans_served) .. attempts
    end,

    room = function() return banned_until > 0 and 0 or failures end,

    view = function(granted, now)
      return pack('<HI8I8I8I8I8I8I8', granted, now, at,
        #attempts / 8, newest(), banned_until, bans_served, bans_forgotten_at)
    end,

    charge = function(cost)
      attempts = attempts .. pack('<I8', at):rep(min(cost, failures - #attempts / 8))
      ban_if_due()
    end,

    refund = function(amount, receipt)
      local last = #attempts - 7
      while last > 0 and attempt(last) > receipt.at do last = last - 8 end
      local kept = last
      while kept > 0 and last - kept < amount * 8 and attempt(kept) == receipt.at do
        kept = kept - 8
      end
      attempts = attempts:sub(1, kept + 7) .. attempts:sub(last + 8)
      if kept < last and #attempts / 8 < failures then banned_until = 0 end
    end,

    idle_at = function()
      if banned_until > 0 then return banned_until + memory end
      return max(attempts ~= '' and newest() + period or 0, bans_forgotten_at)
    end,

    export = function() return attempts, banned_until, bans_served, bans_forgotten_at end,

    adopt = function(now, ...)
      at, attempts, banned_until, bans_served, bans_forgotten_at = now, ...
      ban_if_due()
      if banned_until == 0 then forget_expired() end
    end,
  }
end
