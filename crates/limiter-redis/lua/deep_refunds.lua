-- Refunds to a log's entries that have too many after them to rewrite their running totals. `text`
-- is the sum of the amounts, then the time and the amount of each, oldest first.
local function deep_refunds_of(text)
  local MOST_REFUNDS = 1024
  if #text % 16 ~= 8 or #text > 8 + 16 * MOST_REFUNDS then error('BADVALUE') end
  local sum, list = unpack('<I8', text), text:sub(9)

  -- The sum of those up to `time`, and where the next one is. Times near the start are the usual.
  local function up_to(time)
    local amounts, position = 0, 1
    while position < #list do
      local at, amount = unpack('<I8I8', list, position)
      if at > time then break end
      amounts, position = amounts + amount, position + 16
    end
    return amounts, position
  end

  -- The amount at `time`, where it is or belongs, and where the next one is.
  local function find(time)
    local low, high = 0, #list / 16
    while low < high do
      local middle = math.floor((low + high) / 2)
      if unpack('<I8', list, 16 * middle + 1) < time then low = middle + 1 else high = middle end
    end
    local position = 16 * low + 1
    if position < #list and unpack('<I8', list, position) == time then
      return unpack('<I8', list, position + 8), position, position + 16
    end
    return 0, position, position
  end

  return {
    at = function(time) return (find(time)) end,
    after = function(time) return sum - up_to(time) end,

    forget = function(time)
      local amounts, position = up_to(time)
      sum, list = sum - amounts, list:sub(position)
    end,

    add = function(time, amount)
      local before, position, next_position = find(time)
      if before == 0 and #list == 16 * MOST_REFUNDS then return end
      list = list:sub(1, position - 1) .. pack('<I8I8', time, before + amount) .. list:sub(next_position)
      sum = sum + amount
    end,

    text = function() return list ~= '' and pack('<I8', sum) .. list or '' end,
  }
end
