-- Takes one step on each of KEYS, in order. ARGV[1] describes the call, and each later argument a
-- run of keys that take the same step. Returns the time and each step's reply in one string, then
-- the first error that the server gave a step, if any.

local PEEK, GUARD, TAKE, RESERVE, SETTLE, BLOCK, RESET, REHEARSE = 0, 1, 2, 3, 4, 5, 6, 7
local MAX_LATENESS = 10000 -- how far back a waiter can be charged

local has_clock, clock, nonce = unpack('<BI8I8', ARGV[1])
-- A key outlives its state by the time that a waiter can be charged back.
local grace = MAX_LATENESS + 1000
if has_clock == 1 then
  grace = 3600e6 -- a test's clock may stand still while the server's runs
else
  local time = call('TIME')
  clock = time[1] * 1e6 + time[2]
end

-- A head is the format's version, the algorithm's letter and its settings.
local rules = {}
local function rule_of(head)
  local rule = rules[head]
  if not rule then
    rule = algorithms[head:sub(2, 2)](unpack('<' .. ('I8'):rep((#head - 2) / 8), head, 3))
    rule.record = '<c' .. #head .. 'I8I8I8B'
    rules[head] = rule
  end
  return rule
end

local function rule_stored_as(stored_head, head)
  local first, second = unpack('<I8I8', stored_head, 3)
  if stored_head:sub(1, 2) ~= head:sub(1, 2) or first * second == 0 then error(BAD_VALUE) end
  for position = 3, #stored_head, 8 do
    if unpack('<I8', stored_head, position) > MOST_PERMITS then error(BAD_VALUE) end
  end
  return rule_of(stored_head)
end

-- The step that the current run of keys takes.
local argument, receipt_position, head, rule
local action, paced, times, first_guard, cost, as_of, starting_level, starting_age

local last_veto = 0 -- the last guard that did not pass
local ttl_digits = {}

local function read_receipt()
  local at, estimate, epoch, revision, refunded, position =
    unpack('<I8I8I8I8I8', argument, receipt_position)
  local view = { unpack('<I8I8I8I8I8', argument, position) }
  return { at = at, cost = estimate, view = view }, epoch, revision, refunded
end

local function step(key, index)
  if action >= RESET then
    if action == RESET then call('UNLINK', key) end
    if action == REHEARSE and rule.rehearse then rule.rehearse(key) end
    return '\0\0'
  end

  local record
  if rule.read then record = rule.read(key) else record = call('GET', key) end
  local now = as_of
  local at, is_changed = now, false
  -- `epoch` tells this life of the key from one before a reset, and `revision` counts its changes of
  -- settings. With `refunded` they are what a receipt is checked against.
  local blocked_until, epoch, revision, refunded = 0, 0, 0, 0
  if record then
    if #record < #head + 25 then error(BAD_VALUE) end
    local stored_head, since, x, y, has_ledger, position = unpack(rule.record, record)
    if since > now then now, at = since, since end
    if has_ledger ~= 0 then
      if has_ledger ~= 1 or #record < position + 31 then error(BAD_VALUE) end
      blocked_until, epoch, revision, refunded, position = unpack('<I8I8I8I8', record, position)
      since, at = max(since, blocked_until), max(now, blocked_until)
    end
    if at > END_OF_TIME or x >= EXACT or y >= EXACT then error(BAD_VALUE) end
    local tail = position > #record and '' or record:sub(position)
    if stored_head == head then
      rule.load(x, y, tail, at, since, key)
    else
      local old = rule_stored_as(stored_head, head)
      old.load(x, y, tail, at, since, key)
      rule.adopt(at, old.export())
      revision, is_changed = revision + 1, true
    end
  else
    rule.load(starting_level, 0, '', at, clock - starting_age, key)
  end

  local reply = '\0\0'
  if action <= RESERVE then
    local room, fits, unmet = at > now and 0 or rule.room(paced), times, nil
    if room < cost * times and cost > 0 then
      fits = room > 0 and (room - room % cost) / cost or 0
      unmet = (fits + 1) * cost
    end
    if action == GUARD and fits == 0 then last_veto = index end
    local is_vetoed = first_guard > 0 and last_veto >= first_guard
    local granted = action >= TAKE and cost > 0 and not is_vetoed and fits or 0
    reply = rule.view(granted, now, unmet)
    if granted > 0 then
      rule.charge(granted * cost)
      is_changed = true
    end
    if action == RESERVE then
      if epoch == 0 and granted > 0 then epoch = nonce + index end
      reply = reply .. pack('<I8I8I8', epoch, revision, refunded)
    end
  elseif action == SETTLE then
    local receipt, its_epoch, its_revision, its_refunded = read_receipt()
    if cost > receipt.cost then
      rule.charge(cost - receipt.cost)
      is_changed = true
    elseif its_epoch == epoch and epoch > 0 then
      -- What the receipt noted of the level was in the terms of the settings at that time.
      receipt.refunded_since = its_revision == revision and (refunded - its_refunded) % 2 ^ 52 or EXACT
      rule.refund(receipt.cost - cost, receipt)
      refunded, is_changed = (refunded + receipt.cost - cost) % 2 ^ 52, true
    end
  elseif action == BLOCK and min(now + cost, END_OF_TIME) > at then
    blocked_until, is_changed = min(now + cost, END_OF_TIME), true
    if rule.hold then rule.hold(blocked_until) end
  end
  if not is_changed then return reply end

  local x, y, tail = rule.dump()
  local has_ledger, ends = 0, rule.idle_at()
  if epoch > 0 or blocked_until > now then
    has_ledger, ends = 1, max(ends, blocked_until)
    tail = pack('<I8I8I8I8', blocked_until, epoch, revision, refunded) .. tail
  end
  local life = (ends > END_OF_TIME and END_OF_TIME or ends > clock and ends or clock) - clock + grace
  local millis = (life - life % 1000) / 1000 + 1
  local ttl = ttl_digits[millis]
  if not ttl then
    ttl = digits(millis)
    ttl_digits[millis] = ttl
  end
  local new_record = pack('<c0I8I8I8Bc0', head, now, x, y, has_ledger, tail)
  if rule.write then rule.write(new_record, ttl, record) else call('PSETEX', key, ttl, new_record) end
  return reply
end

local KEYS, ARGV, pcall = KEYS, ARGV, pcall
local replies, index, first_error = { pack('<I8', clock) }, 0, nil
for run = 2, #ARGV do
  local keys
  argument = ARGV[run]
  keys, action, paced, times, first_guard, cost, as_of, starting_level, starting_age, head,
    receipt_position = unpack('<HBBHHI8I8I8I8Bc0', argument)
  rule, paced = rule_of(head), paced == 1
  as_of = as_of == 0 and clock or min(max(as_of, clock - MAX_LATENESS), clock)
  for _ = 1, keys do
    index = index + 1
    -- There is no rollback, so a step that fails must not hide those that have written.
    local passed, reply = pcall(step, KEYS[index], index)
    if not passed then
      local message = type(reply) == 'table' and reply.err or tostring(reply)
      if message:find(BAD_VALUE, 1, true) or message:find('WRONGTYPE', 1, true) then
        reply = '\255\255'
      else
        reply, first_error = '\254\255', first_error or message
      end
      if action == GUARD then last_veto = index end
    end
    replies[index + 1] = reply
  end
end
return { table.concat(replies), first_error }
