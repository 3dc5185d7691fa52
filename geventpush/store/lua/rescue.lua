#!lua flags=allow-oom
-- Uses: state books review leases canary growth
-- Puts the slice of a lease that ran out back in its lane, and counts a crash against it.
-- Given:   run, provider, token.
-- Returns: 1, or 0 if the lease was renewed, settled or rescued meanwhile.
local ends = redis.call('ZSCORE', key.lease_ends, args.token)
if not ends or tonumber(ends) > now then return 0 end
local lease = end_lease()
-- A slice that was only being drained or screened sent nothing, so it is not in doubt and no crash is counted.
local crashes = lease.crashes + ((lease.drain or lease.is_screening) and 0 or 1)
redis.call('ZADD', key.lane, lease.due, lane_entry(lease.job, lease.offset, lease.count, crashes, lease.ends))
redis.call('ZADD', key.lanes, now, lane_name(args.provider))
-- Screening stops here. Otherwise a job that kills daemons while it is screened would never be parked.
if lease.is_screening then run_del(lane('screens')) end
end_limited_slice(lease)
if lease.is_canary then
  end_canary_slice(lease, lease.count, 'DaemonLost')
  review()
end
return 1
