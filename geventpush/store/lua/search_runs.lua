#!lua flags=no-writes
-- Reads what the list of runs is filtered and sorted by, for the runs that have all the words.
-- Given:   words; names, the runs' names, if there are words; both in lower case.
--          more_keys: the runs' hashes.
-- Returns: the JSON of a list of `search.Summary`, each of which starts with its position, from 0.
local function has_words(text)
  for _, word in ipairs(args.words) do
    if not string.find(text, word, 1, true) then return false end
  end
  return true
end

local function is_held(run_hash, providers)
  for provider in providers_of({providers = providers}) do
    if redis.call('HEXISTS', run_hash, lane('hold', provider)) == 1 then return true end
  end
  return false
end

local found = {}
for at, run_hash in ipairs(more_keys) do
  local state, due_at, cron_moment, started_at, ended_at, pending, providers, text = unpack(redis.call(
    'HMGET', run_hash, 'state', 'due_at', 'cron_moment', 'started_at', 'ended_at', 'pending', 'providers', 'search_text'))
  if state and (#args.words == 0 or has_words(args.names[at] .. ' ' .. (text or ''))) then
    local held = started_at and not ended_at and is_held(run_hash, providers)
    found[#found + 1] = string.format('[%d,"%s",%d,%d,%s,%s,%s]', at - 1, state, number(due_at), number(pending),
      tostring(cron_moment ~= false), tostring(started_at ~= false), tostring(held))
  end
end
return '[' .. table.concat(found, ',') .. ']'
