#!lua flags=no-writes
-- Reads what the list of runs is filtered and sorted by, for the runs that have all the words.
-- It runs for every run that is kept, so it reads no field that is not needed, and converts no number.
-- Given:   words; names, the runs' names, if there are words; both in lower case;
--          is_brief, to read only `state` and `pending`. more_keys: the runs' hashes.
-- Returns: the JSON of a list with a `search.Summary` for each run, or null if it is gone or lacks a word.
local call, find, words, names = redis.call, string.find, args.words, args.names

local function has_words(name, text)
  for i = 1, #words do
    if not (text and find(text, words[i], 1, true) or find(name, words[i], 1, true)) then return false end
  end
  return true
end

local function is_held(run_hash, providers)
  for provider in providers_of({providers = providers}) do
    if call('HEXISTS', run_hash, lane('hold', provider)) == 1 then return true end
  end
  return false
end

local function flag(value) return value and ',true' or ',false' end

local function summary(run_hash, state, pending)
  if args.is_brief then return '["' .. state .. '",' .. (pending or '0') .. ']' end
  local due_at, cron_moment, started_at = unpack(call('HMGET', run_hash, 'due_at', 'cron_moment', 'started_at'))
  local held = started_at and state ~= 'done' and is_held(run_hash, call('HGET', run_hash, 'providers'))
  return '["' .. state .. '",' .. (pending or '0') .. ',' .. (due_at or '0') .. flag(cron_moment) .. flag(started_at) .. flag(held) .. ']'
end

local found = {}
for at = 1, #more_keys do
  local run_hash = more_keys[at]
  local fields = names and call('HMGET', run_hash, 'state', 'pending', 'search_text') or call('HMGET', run_hash, 'state', 'pending')
  local is_wanted = fields[1] and (not names or has_words(names[at], fields[3]))
  found[at] = is_wanted and summary(run_hash, fields[1], fields[2]) or 'null'
end
return '[' .. table.concat(found, ',') .. ']'
