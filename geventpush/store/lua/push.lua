#!lua
-- Uses: reports
-- Appends entries to push_list for the client and the HTTP API: all or none, and once even if the reply is lost.
-- Given:   run, the urgent one; devices, how many the entries hold; max_entries; max_backlog, if there is one; report.
--          more_keys: a marker by which a replay is recognised.
-- Blobs:   the entries.
-- Returns: {answer, how many urgent devices wait}. The answer is 'stored', or the limit that is reached: 'backlog' or 'list'.
--          If push_list is not a list, returns {'type', its type}.
local kind = redis.call('TYPE', key.push_list).ok
if kind ~= 'list' and kind ~= 'none' then return {'type', kind} end
local entries = redis.call('LLEN', key.push_list)
-- What other programs push is not counted in `listed_devices`, but each entry has at least one device.
local backlog = math.max(entries, number(redis.call('HGET', key.meta, 'listed_devices')))
  + number(run_get('pending'))
if redis.call('EXISTS', more_keys[1]) == 1 then return {'stored', backlog} end
if args.max_backlog and backlog >= args.max_backlog then return {'backlog', backlog} end
if entries >= args.max_entries then return {'list', backlog} end
redis.call('SET', more_keys[1], 1, 'EX', 90)
for at = 2, #ARGV do redis.call('RPUSH', key.push_list, ARGV[at]) end
redis.call('HINCRBY', key.meta, 'listed_devices', args.devices)
store_report(args.report)
return {'stored', backlog + args.devices}
