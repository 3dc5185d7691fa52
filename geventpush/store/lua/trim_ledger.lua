#!lua flags=allow-oom
-- Drops the oldest entries of the urgent run's ledger.
-- Given:   run; start, the number of the oldest entry as the caller read it; entries and devices, how many to drop.
-- Returns: 1, or 0 if another daemon came first.
if number(run_get('trimmed')) ~= args.start then return 0 end
redis.call('LTRIM', key.ledger, args.entries, -1)
run_add('trimmed', args.entries)
run_add('trimmed_devices', args.devices)
return 1
