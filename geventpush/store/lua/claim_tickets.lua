#!lua flags=allow-oom
-- Leases tickets whose receipts are due, by putting them off. After a lost reply they wait out the lease.
-- Given:   provider, lease_ms; most, a number of slices; enough_bytes, after which no further slice is taken.
-- Returns: {now, names, blobs}.
local names, blobs, bytes = {}, {}, 0
for _, name in ipairs(redis.call('ZRANGE', key.tickets_due, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)) do
  if bytes >= args.enough_bytes then break end
  local blob = redis.call('HGET', key.tickets, name)
  if blob then
    redis.call('ZADD', key.tickets_due, now + args.lease_ms, name)
    names[#names + 1], blobs[#blobs + 1], bytes = name, blob, bytes + #blob
  else
    redis.call('ZREM', key.tickets_due, name)
  end
end
return {now, names, blobs}
