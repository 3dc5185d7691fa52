#!lua flags=allow-oom
-- Copies the export's cursors from its database, so that retention may drop what is before them.
-- Given:   progress, a list of `Progress`; dead_ms and step, if known; only_lowers, to move no copy forward.
--          more_keys: each run's hash and ledger.
-- Returns: nothing.
local function takes(new, hash, field)
  return new and not (args.only_lowers and new >= number(redis.call('HGET', hash, field)))
end

for at, each in ipairs(args.progress) do
  local run_hash, ledger = more_keys[2 * at - 1], more_keys[2 * at]
  local created_at, trimmed = unpack(redis.call('HMGET', run_hash, 'created_at', 'trimmed'))
  -- Redis may have been emptied or restored since the rows were read.
  if number(created_at) == each.created_at then
    if takes(each.entries, run_hash, 'exported_entries') and each.entries <= number(trimmed) + redis.call('LLEN', ledger) then
      redis.call('HSET', run_hash, 'exported_entries', each.entries, 'exported_devices', each.devices)
    end
    if takes(each.events, run_hash, 'exported_events') and each.events <= number(redis.call('ZSCORE', key.runs_with_events, each.run)) then
      redis.call('HSET', run_hash, 'exported_events', each.events)
    end
  end
end
if redis.call('EXISTS', key.export) == 0 then return end
if takes(args.dead_ms, key.export, 'dead_ms') then redis.call('HSET', key.export, 'dead_ms', args.dead_ms) end
if args.step then redis.call('HSET', key.export, 'step', args.step) end
