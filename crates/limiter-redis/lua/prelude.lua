-- The files of this directory are joined into one script, this one first and main.lua last.
--
-- Times are microseconds since the Unix epoch. Lua's numbers are doubles, so every number is a
-- whole one below 2^53, and any product that could pass that goes through `divide`.
--
-- Redis runs all of this for every call, and making a function costs about as much as a GET. So a
-- function that most calls do not need is made only by those that do.

local MOST_PERMITS = 2e15 -- debt stops growing here
local END_OF_TIME = 8e15 -- the year 2223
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

-- The algorithms' files are joined into the body of `rule_of(letter, head)`. Each answers to its
-- letter, reads its settings from `head`, and returns functions that work on one key at a time:
--
--   load(x, y, tail, at, since, key)  takes up a state stored at `since`, as it is at `at`, and
--                                     returns the permits that can be taken
--   view(granted, now, unmet)         the reply, from which the client works out its decisions;
--                                     `unmet` is the smallest total cost that is being refused
--   save(cost)                        charges `cost`, and returns x, y, tail and when it is idle
--   seldom()                          a table of refund(amount, receipt), hold(until), export()
--                                     and adopt(at, ...), which is `load` for what `export` gave
--                                     under other settings
--   set                               for a state that is not a string: read(key) and write(...)
