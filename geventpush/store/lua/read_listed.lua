#!lua flags=no-writes
-- Reads entries that no daemon has applied yet, from the newest back. An entry's number counts from the first that
-- push_list ever held, so it stays the same as the entry moves up the list and into the intake.
-- Given:   before, a number, if this is not the first call; most; words, of which an entry must have one, if given.
-- Returns: {the next call's `before`, or -1 at the end; then the number and the text of each entry, oldest first}.
local taken = number(redis.call('HGET', key.meta, 'taken_entries'))
local length = redis.call('TYPE', key.push_list).ok == 'list' and redis.call('LLEN', key.push_list) or 0
local stop, reply = math.min((args.before or math.huge) - taken, length), {-1}

local function add(entries, first)
  for at, entry in ipairs(entries) do
    local is_wanted = not args.words
    for _, word in ipairs(args.words or {}) do is_wanted = is_wanted or string.find(entry, word, 1, true) end
    if is_wanted then
      reply[#reply + 1] = first + at - 1
      reply[#reply + 1] = entry
    end
  end
end

local start = math.max(stop - args.most, 0)
if start > 0 then
  reply[1] = taken + start
else
  local intake = redis.call('LRANGE', key.intake, 0, -1)
  add(intake, taken - #intake)
end
if stop > 0 then add(redis.call('LRANGE', key.push_list, start, stop - 1), taken + start) end
return reply
