#!lua flags=allow-oom
-- Stores the export's limits, by which every daemon's retention waits for it, and takes or renews its lease.
-- Given:   max_wait_ms and max_backlog, unless the caller has no [export]; daemon and lease_ms, to ask for the lease.
-- Returns: 1 if the caller has the lease, or else 0.
local UNUSED_MS, YEAR_MS = 60000, 365 * 86400000
if not args.max_wait_ms then
  if number(redis.call('HGET', key.export, 'used_at')) < now - UNUSED_MS then
    redis.call('UNLINK', key.export, key.export_troubles)
  end
  return 0
end
redis.call('HSET', key.export, 'max_wait_ms', args.max_wait_ms, 'max_backlog', args.max_backlog, 'used_at', now)
redis.call('PEXPIRE', key.export, YEAR_MS)
if not args.daemon or (redis.call('GET', key.export_lease) or args.daemon) ~= args.daemon then return 0 end
redis.call('SET', key.export_lease, args.daemon, 'PX', args.lease_ms)
return 1
