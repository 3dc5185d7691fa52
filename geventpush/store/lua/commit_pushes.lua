#!lua flags=allow-oom
-- Uses: state books pages reports urgent waiting push_ids
-- Turns the intake's batch into jobs of the urgent run and into waiting pushes, if the intake is still at args.step.
-- Given:   run, step, token; digests, of the keys whose pushes are cancelled or replaced; added, for lib_waiting;
--          ids, the pushes' own ids; devices, the batch's share of the backlog; rejected and retention_ms, for
--          lib_urgent; report, for lib_reports; and rows, jobs and the rest that lib_pages takes.
-- Blobs:   the waiting pushes, those of lib_pages, then the rejections.
-- Returns: 1, to a replay too; or 0 if another daemon came first, or an entry was replaced.
local step, committed = unpack(redis.call('HMGET', key.meta, 'intake_step', 'intake_token'))
if step ~= args.step then return committed == args.token and 1 or 0 end
redis.call('HSET', key.meta, 'intake_step', args.token, 'intake_token', args.token)
redis.call('UNLINK', key.intake)

remove_by_keys(args.digests)
add_waiting(args.added)
-- The run's status is where waiting pushes are shown.
if #args.added > 0 then open_urgent_run() end
if args.rows > 0 then
  enter_urgent_rows()
  store_report(args.report)
end
if redis.call('HINCRBY', key.meta, 'listed_devices', 0 - args.devices) < 0 or redis.call('EXISTS', key.push_list) == 0 then
  redis.call('HDEL', key.meta, 'listed_devices')
end
use_ids(args.ids)
set_rejections_aside()
return 1
