-- A bucket's open receipts, as limiter-bucket's layers.rs explains them. An amount is `whole + part
-- / micros` permits. `note` is the last receipt's number and the height of the top mark, then each
-- layer from the bottom: its first receipt, its open receipts and its thickness.
local function layers_of(note, micros, minus)
  local MOST_LAYERS, LAYER = 1024, '<I8I8I8I8'
  local last_receipt, top, top_part, layers = 0, 0, 0, ''
  if note then
    if #note % 32 ~= 24 or #note < 56 or #note > 24 + 32 * MOST_LAYERS then error('BADVALUE') end
    last_receipt, top, top_part = unpack('<I8I8I8', note)
    layers = note:sub(25)
  end

  local function plus(a, a_part, b, b_part)
    if a_part + b_part >= micros then return a + b + 1, a_part + b_part - micros end
    return a + b, a_part + b_part
  end

  local function get(index) return unpack(LAYER, layers, 32 * index - 31) end

  local function put(first, last, text)
    layers = layers:sub(1, 32 * first - 32) .. text .. layers:sub(32 * last + 1)
  end

  local function find(receipt)
    local low, high = 0, #layers / 32
    while low < high do
      local middle = math.ceil((low + high) / 2)
      if get(middle) <= receipt then low = middle else high = middle - 1 end
    end
    return low
  end

  -- Takes up to the amount from the layer at `index` and then from those below it.
  local function take(index, most, most_part)
    local lowest, wanted, wanted_part, receipts = index, most, most_part, 0
    while true do
      local first, open, whole, part = get(lowest)
      local left, left_part = minus(whole, part, wanted, wanted_part)
      receipts, wanted, wanted_part = receipts + open, minus(wanted, wanted_part, whole, part)
      if lowest == 1 or left + left_part > 0 then
        put(lowest, index, pack(LAYER, first, receipts, left, left_part))
        local taken, taken_part = minus(most, most_part, wanted, wanted_part)
        top, top_part = minus(top, top_part, taken, taken_part)
        return taken, taken_part
      end
      lowest = lowest - 1
    end
  end

  return {
    -- With no room for a layer the receipt shares the top one, and may get less back than it could.
    open = function(level, level_part)
      local count, whole, part = #layers / 32, minus(level, level_part, top, top_part)
      last_receipt = last_receipt + 1
      if count == MOST_LAYERS or count > 0 and whole + part == 0 then
        local first, open, top_whole, top_fraction = get(count)
        put(count, count, pack(LAYER, first, open + 1, top_whole, top_fraction))
      else
        layers, top, top_part = layers .. pack(LAYER, last_receipt, 1, whole, part), level, level_part
      end
      return last_receipt
    end,

    close = function(receipt)
      local index = find(receipt)
      if index == 0 then return end
      local first, open, whole, part = get(index)
      if open > 1 then
        put(index, index, pack(LAYER, first, open - 1, whole, part))
      elseif index < #layers / 32 then
        local above, above_open, above_whole, above_part = get(index + 1)
        put(index, index + 1, pack(LAYER, above, above_open, plus(whole, part, above_whole, above_part)))
      else
        put(index, index, '')
        top, top_part = minus(top, top_part, whole, part)
      end
    end,

    sink_to = function(level, level_part)
      local whole, part = minus(top, top_part, level, level_part)
      if whole + part > 0 then take(#layers / 32, whole, part) end
    end,

    refund = function(receipt, amount)
      local index = find(receipt)
      if index == 0 then return 0, 0 end
      return take(index, amount, 0)
    end,

    -- The note with each mark at `new_height` of its height. `new_minus` is for the new amounts.
    moved = function(new_height, new_minus)
      local moved, height, height_part, below, below_part = {}, 0, 0, 0, 0
      for index = 1, #layers / 32 do
        local first, open, whole, part = get(index)
        height, height_part = plus(height, height_part, whole, part)
        local new, new_part = new_height(height, height_part)
        whole, part = new_minus(new, new_part, below, below_part)
        below, below_part = new, new_part
        if index > 1 and whole + part == 0 then
          local more = open
          first, open, whole, part = unpack(LAYER, table.remove(moved))
          open = open + more
        end
        moved[#moved + 1] = pack(LAYER, first, open, whole, part)
      end
      return pack('<I8I8I8', last_receipt, below, below_part) .. table.concat(moved)
    end,

    note = function()
      return layers ~= '' and pack('<I8I8I8', last_receipt, top, top_part) .. layers or nil
    end,
  }
end
