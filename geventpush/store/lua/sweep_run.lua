#!lua flags=allow-oom
-- Forgets an ended run, all but its fingerprint, which stays a year so that it is never sent again.
local YEAR_MS = 365 * 86400000
if redis.call('ZREM', key.ended_runs, args.run) == 0 then return 0 end
redis.call('HINCRBY', key.meta, 'kept_devices', string.format('%d', -number(redis.call('HGET', key.run, 'total'))))
redis.call('UNLINK', key.run, key.ledger, key.timeline, key.staged, key.unfiled)
if redis.call('HEXISTS', key.fingerprints, args.run) == 1 then
  redis.call('ZADD', key.fingerprint_ends, now + YEAR_MS, args.run)
end
return 1
