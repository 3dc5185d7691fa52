#!lua
-- Uses: reports
-- RPUSH of all the blobs for our own code: once, even if the reply is lost. more_keys[1] remembers that.
-- Returns 'stored', or which limit is reached; and how many urgent devices wait.
-- If push_list is no list, returns 'type' and its type.
local kind = redis.call('TYPE', key.push_list).ok
if kind ~= 'list' and kind ~= 'none' then return {'type', kind} end
local entries = redis.call('LLEN', key.push_list)
-- Other programs push uncounted, and each of their entries has one device at least.
local backlog = math.max(entries, number(redis.call('HGET', key.meta, 'listed_devices')))
  + number(redis.call('HGET', key.run, 'pending'))
if redis.call('EXISTS', more_keys[1]) == 1 then return {'stored', backlog} end
if args.max_backlog and backlog >= args.max_backlog then return {'backlog', backlog} end
if entries >= args.max_entries then return {'list', backlog} end
redis.call('SET', more_keys[1], 1, 'EX', 90)
for at = 2, #ARGV do redis.call('RPUSH', key.push_list, ARGV[at]) end
redis.call('HINCRBY', key.meta, 'listed_devices', args.devices)
pass_on(args.report)
return {'stored', backlog + args.devices}
