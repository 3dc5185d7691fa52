-- Creating a run and storing its plan. Comes after lib_review and lib_history.

-- Stores the next blob as the run's plan. A plan with args.needs goes in a field that version 0.2
-- does not read, so that such a daemon can neither feed the run nor start its occurrences.
local function store_plan()
  if args.needs == '' then return run_set('plan', next_blob()) end
  run_set('gated_plan', next_blob(), 'needs', args.needs)
  run_del('plan')
end

-- Creates args.run with args.fields, which `runs.new_fields` makes. Takes the next blob as its plan.
local function create_run()
  local due_at = args.fields.due_at or now
  transition('create', 'submission', args.token, 'step', args.token, 'created_at', now, 'moved_at', now)
  run_set('due_at', due_at, 'expires_at', due_at + args.fields.expires_after)
  for field, value in pairs(args.fields) do run_set(field, value) end
  store_plan()
  redis.call('ZADD', key.open_runs, now, args.run)
  redis.call('ZADD', key.feeds, args.fields.feed_at or now, args.run)
  pause_if_all_are()
  record_history(args.history)
  keep_history(due_at + HISTORY_OF_RUN_MS)
end
