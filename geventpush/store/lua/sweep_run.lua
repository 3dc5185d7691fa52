#!lua flags=allow-oom
-- Uses: history export
-- Deletes an ended run, except for its fingerprint, which stays a year so that the campaign is not sent again.
-- Given:   run; is_overdue, to delete it even if some of it is not exported.
-- Returns: {'swept', 'waits' for the export, or 'gone' if another daemon came first; how many rows were not exported}.
local YEAR_MS = 365 * 86400000
local _, is_behind, unexported = export_backlog(args.run, key.run, key.ledger)
is_behind = is_behind and redis.call('EXISTS', key.export) == 1
if is_behind and not args.is_overdue then return {'waits', 0} end
if redis.call('ZREM', key.ended_runs, args.run) == 0 then return {'gone', 0} end
redis.call('HINCRBY', key.meta, 'kept_devices', string.format('%d', -number(run_get('total'))))
redis.call('UNLINK', key.run, key.ledger, key.timeline, key.staged, key.unfiled, key.events, key.events_seen)
redis.call('ZREM', key.runs_with_events, args.run)
sweep_history()
if redis.call('HEXISTS', key.fingerprints, args.run) == 1 then
  redis.call('ZADD', key.fingerprint_ends, now + YEAR_MS, args.run)
end
return {'swept', is_behind and unexported or 0}
