-- A run's counts, its ledger and its queue. After every script, total = pending + the count of each outcome.
local MAX_NOTICES, MAX_RUN_FIELDS = 10000, 300

-- Queues a log event about args.run, which the next daemon to pulse will log.
local function notice(event, fields)
  fields = fields or {}
  fields.event, fields.run, fields.who = event, args.run, args.history and args.history.who
  redis.call('RPUSH', key.notices, cjson.encode(fields))
  redis.call('LTRIM', key.notices, -MAX_NOTICES, -1)
end

local function add_pending(provider, amount)
  run_add('pending', amount)
  run_add(lane('pending', provider), amount)
end

-- Counts args.outcomes and args.reasons. Takes the next blob as their ledger entry, which is empty if no device ended.
local function record_endings()
  local entry = next_blob()
  if #entry > 0 then redis.call('RPUSH', key.ledger, entry) end
  for outcome, count in pairs(args.outcomes) do run_add(outcome, count) end
  for reason, count in pairs(args.reasons) do
    local field = 'reason:' .. reason
    if redis.call('HLEN', key.run) < MAX_RUN_FIELDS or run_get(field) then run_add(field, count) end
  end
end

-- Takes the next blob as a job of `count` devices, which expire at `ends`, and queues it in the lane.
local function enqueue(lane_key, provider, count, due, ends, crashes)
  local job, blob = string.format('%09d', run_add('jobs_made', 1)), next_blob()
  redis.call('HSET', key.jobs, job, blob, job .. '.left', count)
  redis.call('HINCRBY', key.meta, 'queued_bytes', #blob)
  redis.call('ZADD', lane_key, math.min(due, ends), lane_entry(job, 0, count, crashes or 0, ends))
  -- The lane is listed as due now, even if the job is not, since a cancelled run drains at once.
  redis.call('ZADD', key.lanes, 'LT', now, lane_name(provider))
  add_pending(provider, count)
end

-- Makes the dispatchers try the run's lanes again at once.
local function wake_lanes(run)
  for provider in providers_of(run) do redis.call('ZADD', key.lanes, 'XX', now, lane_name(provider)) end
end
