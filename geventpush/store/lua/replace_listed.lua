#!lua flags=allow-oom
-- Replaces an entry that read_listed.lua gave, unless a daemon has applied it since.
-- Given:   number, the entry's; token. more_keys: a marker by which a replay is recognised.
-- Blobs:   the entry, and its replacement.
-- Returns: 1, to a replay too; or 0 if the entry is gone.
if redis.call('EXISTS', more_keys[1]) == 1 then return 1 end
local old, new = next_blob(), next_blob()
local list, at = key.push_list, args.number - number(redis.call('HGET', key.meta, 'taken_entries'))
if at < 0 then list = key.intake end  -- There, `at` counts from the end.
if redis.call('TYPE', list).ok ~= 'list' then return 0 end
if redis.call('LINDEX', list, at) ~= old then
  -- The numbers are off if a program writes with LPUSH.
  at = at >= 0 and redis.call('LPOS', list, old)
  if not at then return 0 end
end
redis.call('LSET', list, at, new)
-- A daemon that has read the intake already must read it again.
if list == key.intake then redis.call('HSET', key.meta, 'intake_step', args.token) end
redis.call('SET', more_keys[1], 1, 'EX', 90)
return 1
