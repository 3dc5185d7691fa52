#!lua flags=allow-oom
-- Uses: books
-- Puts the slice of a lease that ran out back in its lane, with one more crash to its name.
-- Returns 1, or 0 if it was renewed, settled or rescued meanwhile.
local ends = redis.call('ZSCORE', key.lease_ends, args.token)
if not ends or tonumber(ends) > now then return 0 end
local lease = cjson.decode(redis.call('HGET', key.leases, args.token))
redis.call('HDEL', key.leases, args.token)
redis.call('ZREM', key.lease_ends, args.token)
-- A slice that was only being drained or screened sent nothing, and so adds no doubt.
local crashes = lease.crashes + ((lease.drain or lease.is_screening) and 0 or 1)
redis.call('ZADD', key.lane, lease.due, lane_entry(lease.job, lease.offset, lease.count, crashes, lease.ends))
redis.call('ZADD', key.lanes, now, lane_name(args.provider))
-- Otherwise a job that kills daemons while it is screened would never be parked.
if lease.is_screening then redis.call('HDEL', key.run, args.provider .. '.screens') end
if lease.is_canary then
  end_canary_slice(lease, lease.count, 'DaemonLost')
  review()
end
return 1
