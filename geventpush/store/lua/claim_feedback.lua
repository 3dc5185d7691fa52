#!lua flags=allow-oom
-- Leases gorush feedback that is due to be posted, by putting it off.
-- Given:   most, lease_ms.
-- Returns: {now, members}.
local members = redis.call('ZRANGE', key.feedback, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)
for _, member in ipairs(members) do redis.call('ZADD', key.feedback, now + args.lease_ms, member) end
return {now, members}
