#!lua flags=allow-oom
-- Uses: state books pages reports
-- Turns the intake's batch into jobs of the urgent run, which never ends, if the intake is still at args.step.
-- Given:   run, step, token; ids, the pushes' own ids; rejected, the number of rejections; retention_ms, how long
--          those are kept; report, for lib_reports; and rows, jobs and the rest that lib_pages takes.
-- Blobs:   those of lib_pages, then the rejections.
-- Returns: 1, to a replay too; or 0 if another daemon came first.
local ID_LIFE_MS, MAX_IDS, MAX_REJECTED = 86400000, 10000000, 1000

local step, committed = unpack(redis.call('HMGET', key.meta, 'intake_step', 'intake_token'))
if step ~= args.step then return committed == args.token and 1 or 0 end
redis.call('HSET', key.meta, 'intake_step', args.token, 'intake_token', args.token)
redis.call('UNLINK', key.intake)

if args.rows > 0 then
  if transition('create_urgent', 'is_urgent', 1, 'revision', 1, 'providers', '', 'created_at', now) then
    redis.call('ZADD', key.open_runs, now, args.run)
  end
  -- An urgent lane is open from the start, and never proves its settings.
  for _, job in ipairs(args.jobs) do
    if not run_get(lane('open', job.provider)) then
      run_set(lane('open', job.provider), 1, 'providers', run_get('providers') .. ',' .. job.provider)
    end
  end
  enter_rows(now)
  store_report(args.report)
end
if redis.call('HINCRBY', key.meta, 'listed_devices', 0 - args.rows) < 0 or redis.call('EXISTS', key.push_list) == 0 then
  redis.call('HDEL', key.meta, 'listed_devices')
end

for _, id in ipairs(args.ids) do redis.call('ZADD', key.push_ids, now + ID_LIFE_MS, id) end
if #args.ids > 0 then
  redis.call('ZREMRANGEBYRANK', key.push_ids, 0, -MAX_IDS - 1)
  redis.call('PEXPIRE', key.push_ids, ID_LIFE_MS)
end
for at = #ARGV - args.rejected + 1, #ARGV do redis.call('RPUSH', key.rejected, ARGV[at]) end
if args.rejected > 0 then
  redis.call('LTRIM', key.rejected, -MAX_REJECTED, -1)
  redis.call('PEXPIRE', key.rejected, args.retention_ms)
end
return 1
