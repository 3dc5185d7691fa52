#!lua flags=no-writes
-- Uses: export
-- Finds the runs that have results or events which are not exported.
-- Given:   runs; is_all, to list the others too. more_keys: each run's hash and ledger.
-- Returns: the fields of a `Backlog` for each.
local found = {}
for at, name in ipairs(args.runs) do
  local backlog, is_behind = export_backlog(name, more_keys[2 * at - 1], more_keys[2 * at])
  if is_behind or args.is_all then found[#found + 1] = backlog end
end
return found
