#!lua flags=allow-oom
-- Uses: history
-- Deletes an ended run, except for its fingerprint, which stays a year so that the campaign is not sent again.
-- Given:   run.
-- Returns: 1, or 0 if another daemon came first.
local YEAR_MS = 365 * 86400000
if redis.call('ZREM', key.ended_runs, args.run) == 0 then return 0 end
redis.call('HINCRBY', key.meta, 'kept_devices', string.format('%d', -number(run_get('total'))))
redis.call('UNLINK', key.run, key.ledger, key.timeline, key.staged, key.unfiled, key.events, key.events_seen)
redis.call('ZREM', key.runs_with_events, args.run)
sweep_history()
if redis.call('HEXISTS', key.fingerprints, args.run) == 1 then
  redis.call('ZADD', key.fingerprint_ends, now + YEAR_MS, args.run)
end
return 1
