-- Seats in flight. `held` has a receipt, its seats and when they lapse for each, soonest first.
if letter == 'c' then
  local most, lifetime = unpack('<I8I8', head, 3)
  local at, taken, held

  local function load(x, _, tail, _, now)
    if #tail % 24 ~= 0 then error('BADVALUE') end
    local first = 1
    at, taken = now, x
    while first < #tail and unpack('<I8', tail, first + 16) <= at do
      first, taken = first + 24, taken - unpack('<I8', tail, first + 8)
    end
    held = tail:sub(first)
    if taken < 0 or (taken == 0) ~= (held == '') then error('BADVALUE') end
    return most - taken
  end

  local function view(granted, now) return pack('<HI8I8I8', granted, now, at, taken) end

  -- Seats are taken by `open`.
  local function save() return taken, 0, held, nil, held ~= '' and unpack('<I8', held, #held - 7) or 0 end

  local function extras()
    local function open(seats, receipt)
      taken, held = taken + seats, held .. pack('<I8I8I8', receipt, seats, at + lifetime)
      return receipt
    end

    local function close(receipt)
      local wanted, position = pack('<I8', receipt.tag), 0
      repeat position = held:find(wanted, position + 1, true) until not position or position % 24 == 1
      if not position then return end
      taken = taken - unpack('<I8', held, position + 8)
      held = held:sub(1, position - 1) .. held:sub(position + 24)
    end

    return {
      open = open,
      close = close,
      find = function() return true end,
      refund = function() end,

      -- A seat outlives its record, since its holder renews it.
      renew = function(receipt)
        close(receipt)
        open(receipt.cost, receipt.tag)
      end,

      export = function() return taken, held end,
      adopt = function(now, x, tail) return load(x, 0, tail, nil, now) end,
    }
  end

  return load, view, save, extras
end
