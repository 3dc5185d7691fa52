#!lua flags=allow-oom
-- A daemon's heartbeat: publishes its facts, renews its leases, and hands it the notices to log.
-- Given:   token, format, daemon, facts, alive_ms, lease_ms, leases.
--          more_keys: the run's hash and the provider's hash, for each lease.
-- Returns: {epoch, for each lease 1 if it may go on sending, notices, now}. A replay gets the same notices.
redis.call('HSETNX', key.meta, 'format', args.format)
redis.call('HSETNX', key.meta, 'epoch', args.token)
redis.call('ZADD', key.daemons, now + args.alive_ms, args.daemon)
redis.call('HSET', key.daemon_facts, args.daemon, args.facts)
for _, gone in ipairs(redis.call('ZRANGE', key.daemons, '-inf', now, 'BYSCORE')) do
  redis.call('ZREM', key.daemons, gone)
  redis.call('HDEL', key.daemon_facts, gone)
end
redis.call('PEXPIRE', key.daemons, args.alive_ms + 60000)
redis.call('PEXPIRE', key.daemon_facts, args.alive_ms + 60000)

local may_send = {}
for i, lease in ipairs(args.leases) do
  redis.call('ZADD', key.lease_ends, 'XX', now + args.lease_ms, lease.token)
  local run_hash, provider_hash = more_keys[2 * i - 1], more_keys[2 * i]
  local state, hold, revision = unpack(redis.call('HMGET', run_hash, 'state', lane('hold', lease.provider), 'revision'))
  local goes_on = redis.call('HEXISTS', key.leases, lease.token) == 1
    and state == 'sending' and not hold and now < lease.ends and number(revision) == lease.revision
    and number(redis.call('HGET', provider_hash, 'failures')) <= lease.provider_failures
  may_send[i] = goes_on and 1 or 0
end

local epoch, last_token, notices = unpack(redis.call('HMGET', key.meta, 'epoch', 'notices_token', 'notices'))
if last_token ~= args.token then
  local taken = redis.call('LPOP', key.notices, 50)
  notices = '[' .. table.concat(taken or {}, ',') .. ']'
  if taken then redis.call('HSET', key.meta, 'notices_token', args.token, 'notices', notices) end
end
return {epoch, may_send, notices, now}
