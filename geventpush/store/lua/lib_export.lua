-- Compares a run with the copies of the export's cursors in its hash.

-- Returns the fields of `Backlog` in store/exports.py, whether anything is not exported, and how many rows that is.
-- For a run that is gone, it returns nothing.
local function export_backlog(name, run_hash, ledger)
  local fields = redis.call('HMGET', run_hash, 'created_at', 'total', 'pending', 'trimmed', 'trimmed_devices',
    'exported_entries', 'exported_devices', 'exported_events')
  if not fields[1] then return end
  for at = 1, #fields do fields[at] = number(fields[at]) end
  local created_at, total, pending, trimmed, trimmed_devices, entries, devices, events = unpack(fields)
  entries, devices = math.max(entries, trimmed), math.max(devices, trimmed_devices)
  local has_results = entries ~= trimmed + redis.call('LLEN', ledger)
  local results = has_results and math.max(total - pending - devices, 0) or 0
  local more_events = math.max(number(redis.call('ZSCORE', key.runs_with_events, name)) - events, 0)
  return {name, created_at, has_results and 1 or 0, results, more_events, pending, total - pending,
    entries, events, trimmed, trimmed_devices}, has_results or more_events > 0, results + more_events
end
