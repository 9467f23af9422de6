-- The files of this directory are joined into one script, this one first and main.lua last.
--
-- Times are microseconds since the Unix epoch. Lua's numbers are doubles, so every number is a
-- whole one below 2^53, and any product that could pass that goes through `divide`.
--
-- Redis runs all of this for every call, and making a function costs about as much as a GET. So a
-- function that most calls do not need is made only by those that do.

local MOST_PERMITS = 2e15 -- debt stops growing here
local END_OF_TIME = 8e15 -- the year 2223
local MAX_LATENESS = 10000 -- how far back a waiter can be charged
local pack, unpack, spread = struct.pack, struct.unpack, unpack

-- The exact quotient and remainder of (a * b + extra) / divisor. The quotient stops at 2^53.
local function divide(a, b, extra, divisor)
  local product, guess = a * b, 0
  local rest = product + extra
  if rest + divisor >= 2 ^ 53 then
    -- What rounding took from `rounded`, which is x * y (Dekker's method).
    local function lost(x, y, rounded)
      local x_high, y_high = x * 134217729, y * 134217729
      x_high, y_high = x_high - (x_high - x), y_high - (y_high - y)
      local x_low, y_low = x - x_high, y - y_high
      return x_high * y_high - rounded + x_high * y_low + x_low * y_high + x_low * y_low
    end
    guess = math.floor(product / divisor)
    if guess >= 2 ^ 53 then return 2 ^ 53, 0 end
    local taken = guess * divisor
    rest = (product - taken) + (lost(a, b, product) - lost(guess, divisor, taken)) + extra
  end
  local remainder = rest % divisor
  return guess + (rest - remainder) / divisor, remainder
end

-- The running step's calendar: a time, and the ends of the next few windows after it.
local calendar

-- The algorithms' files are joined into the body of `algorithm_of(letter, head, is_enforced)`. Each
-- answers to its letter, reads its settings from `head`, and returns functions that work on one key
-- at a time. A state is `x`, `y` and `tail`, with a `note` if it needs more than format 1 holds.
--
--   load(x, y, tail, note, at, since, key)
--                              takes up a state stored at `since`, as it is at `at`, and returns the
--                              permits that can be taken
--   view(granted, now, unmet)  the reply, from which the client works out its decisions; `unmet` is
--                              the smallest total cost that is being refused
--   save(cost)                 charges `cost`, and returns x, y, tail, note and when they can go
--   extras()                   a table of the functions below
--   set                        for a state that is not a string: read(key) and write(...)
--
--   open(cost, number, lasts)  gives a receipt for what `save` is to charge, and returns its tag
--   refund(amount, receipt)    where `receipt` has the `at`, `cost` and `tag` of its admission
--   close(receipt), renew(receipt)
--   find(receipt)              whether it is open, for an algorithm that knows it by its tag alone
--   hold(until)
--   due(cost, is_paced)        when a request that does not fit will
--   repeats_after              if its windows follow the clock, their length
--   export(), adopt(at, ...)   `adopt` is `load` for what `export` gave under other settings
--
-- A window has more, for earlier.lua. Any but `refund`, `export` and `adopt` may be missing.
