#!lua flags=allow-oom
-- Renews the leases of the caller's feeds, and leases it those that are due.
-- Such a lease only saves work: commit_page.lua keeps two feeders of one run apart.
-- Given:   feeding, the runs that the caller feeds; most; lease_ms.
-- Returns: the names of the newly leased runs.
for _, run in ipairs(args.feeding) do
  redis.call('ZADD', key.feeds, 'XX', 'GT', now + args.lease_ms, run)
end
local due = redis.call('ZRANGE', key.feeds, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)
for _, run in ipairs(due) do redis.call('ZADD', key.feeds, now + args.lease_ms, run) end
return due
