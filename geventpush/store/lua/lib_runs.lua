-- Stores the next blob as the plan of the run in `hash`. A plan with needs goes in a field that
-- version 0.2 does not read, so that such a daemon can neither feed the run nor start its occurrences.
local function store_plan(hash)
  if args.needs == '' then return redis.call('HSET', hash, 'plan', next_blob()) end
  redis.call('HSET', hash, 'gated_plan', next_blob(), 'needs', args.needs)
  redis.call('HDEL', hash, 'plan')
end

-- Creates the run `name` in `hash`, from the fields that `runs.new_fields` made. Takes the next blob as its plan.
local function create_run(hash, name, fields)
  local due_at = fields.due_at or now
  store_plan(hash)
  redis.call('HSET', hash, 'state', 'scheduled', 'submission', args.token, 'step', args.token,
    'created_at', now, 'moved_at', now, 'due_at', due_at, 'expires_at', due_at + fields.expires_after)
  for field, value in pairs(fields) do redis.call('HSET', hash, field, value) end
  redis.call('ZADD', key.open_runs, now, name)
  redis.call('ZADD', key.feeds, fields.feed_at or now, name)
end
