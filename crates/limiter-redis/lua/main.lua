-- Takes one step on each of KEYS, in order. ARGV[1] describes the call, and steps.lua reads the rest.
-- Returns the time and each step's reply as one string; if the server gave any step an error, then in
-- an array with the first of those.

local OWN_CLOCK, MANUAL_CLOCK = 0, 1 -- or else the caller's reading of the server's
local clock_kind, is_routed, clock, nonce, undeclared = unpack('<BBI8I8H', ARGV[1])
if is_routed == 1 then table.remove(KEYS, 1) end
-- Keys of several Cluster slots come as the last arguments. The server still checks that each is its own.
for index = undeclared, 1, -1 do KEYS[index] = table.remove(ARGV) end
-- A key outlives its state by more than a waiter can be charged back. A test's clock may stand
-- still while the server's runs, and callers' readings may differ.
local grace = clock_kind == OWN_CLOCK and 11000 or clock_kind == MANUAL_CLOCK and 3600e6 or 1e6
if clock_kind == OWN_CLOCK then
  local time = redis.call('TIME')
  clock = time[1] * 1e6 + time[2]
end

-- There is no rollback, so a step that fails must not hide those that have written. It vetoes as a
-- guard does, and the rest go on.
local replies, first_error, failed = { pack('<I8', clock), nil }, nil, 0
while #replies <= #KEYS do
  local passed, problem = pcall(take_steps, replies, clock, clock_kind ~= MANUAL_CLOCK, grace, nonce, failed)
  if passed then break end
  local message = type(problem) == 'table' and problem.err or tostring(problem)
  local is_bad_value = message:find('BADVALUE', 1, true) or message:find('WRONGTYPE', 1, true)
  local calendar_wanted = message:match('CALENDAR (%d+)')
  local marker = calendar_wanted and pack('<HI8', 0xfffd, calendar_wanted + 0)
    or is_bad_value and '\255\255' or '\254\255'
  if not calendar_wanted and not is_bad_value then first_error = first_error or message end
  failed = group_last or #replies
  for index = group_first or failed, failed do replies[index + 1] = marker end
  group_first, group_last = nil, nil
end
local reply = table.concat(replies)
return first_error and { reply, first_error } or reply
