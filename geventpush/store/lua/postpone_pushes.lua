#!lua flags=allow-oom
-- Uses: waiting
-- Hides waiting pushes from take_due.lua for a while: to renew a lease, or until the next try.
-- Given:   ids; delay_ms; and, if a look-up is in trouble, trouble and trouble_ms, how long the status shows it.
-- Returns: nothing.
local lists = {}
for _, id in ipairs(args.ids) do append(list_for(lists, id), now + args.delay_ms, id) end
for queue, members in pairs(lists) do redis.call('ZADD', queue, 'XX', unpack(members)) end
if args.trouble and args.ids[1] then
  redis.call('SET', key.waiting_trouble, args.ids[1] .. ' ' .. args.trouble, 'PX', args.trouble_ms)
end
