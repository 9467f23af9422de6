-- The files of this directory are joined into one script, this one first and main.lua last.
--
-- Times are microseconds since the Unix epoch. Lua's numbers are doubles, so every number is a
-- whole one below 2^53, and any product that could pass that goes through `divide`.

local call, spread, pack, unpack = redis.call, unpack, struct.pack, struct.unpack
local min, max = math.min, math.max

local EXACT = 2 ^ 53
local MOST_PERMITS = 2e15 -- debt stops growing here
local END_OF_TIME = 8e15 -- the year 2223
local BAD_VALUE = 'BADVALUE'

-- Each algorithm is a function from its settings to these, which work on one key at a time:
--
--   load(x, y, tail, at, since, key)  reads a state stored at `since`, as it is at `at`
--   dump()                            x, y, tail
--   room(paced)                       the permits that can be taken
--   view(granted, now, unmet)         the reply, from which the client works out its decisions;
--                                     `unmet` is the smallest total cost that is being refused
--   charge(cost), refund(amount, receipt), idle_at()
--   adopt(at, ...)                    takes over what `export()` gave under other settings
local algorithms = {}

-- What rounding took from `product`, which is a * b (Dekker's method).
local function lost(a, b, product)
  local a_high, b_high = a * 134217729, b * 134217729
  a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
  local a_low, b_low = a - a_high, b - b_high
  return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
end

-- The exact quotient and remainder of (a * b + extra) / divisor. The quotient stops at 2^53.
local function divide(a, b, extra, divisor)
  local product, guess = a * b, 0
  local rest = product + extra
  if rest + divisor >= EXACT then
    guess = math.floor(product / divisor)
    if guess >= EXACT then return EXACT, 0 end
    local taken = guess * divisor
    rest = (product - taken) + (lost(a, b, product) - lost(guess, divisor, taken)) + extra
  end
  local remainder = rest % divisor
  return guess + (rest - remainder) / divisor, remainder
end

-- Some servers write a round number with an exponent, which integer arguments may not have.
local function digits(number)
  return string.format('%d', number)
end
