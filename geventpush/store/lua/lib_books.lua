-- The books of args.run: total = pending + the count of each outcome, after every script.
local MAX_NOTICES, MAX_RUN_FIELDS = 10000, 300

local function notice(event, fields)
  fields = fields or {}
  fields.event, fields.run = event, args.run
  redis.call('RPUSH', key.notices, cjson.encode(fields))
  redis.call('LTRIM', key.notices, -MAX_NOTICES, -1)
end

local function add_to(field, amount) return redis.call('HINCRBY', key.run, field, amount) end

local function add_pending(provider, amount)
  add_to('pending', amount)
  add_to(provider .. '.pending', amount)
end

-- Takes the next blob as a ledger entry, which is empty if no device ended.
local function record(outcomes, reasons)
  local entry = next_blob()
  if #entry > 0 then redis.call('RPUSH', key.ledger, entry) end
  for outcome, count in pairs(outcomes) do add_to(outcome, count) end
  for reason, count in pairs(reasons) do
    local field = 'reason:' .. reason
    if redis.call('HLEN', key.run) < MAX_RUN_FIELDS or redis.call('HEXISTS', key.run, field) == 1 then
      add_to(field, count)
    end
  end
end

-- Takes the next blob as a job.
local function enqueue(lane, provider, count, due, ends, crashes)
  local job, blob = string.format('%09d', add_to('jobs_made', 1)), next_blob()
  redis.call('HSET', key.jobs, job, blob, job .. '.left', count)
  redis.call('HINCRBY', key.meta, 'queued_bytes', #blob)
  redis.call('ZADD', lane, math.min(due, ends), lane_entry(job, 0, count, crashes or 0, ends))
  -- Now, and not when it is due, since a cancelled run drains at once.
  redis.call('ZADD', key.lanes, 'LT', now, lane_name(provider))
  add_pending(provider, count)
end

local function providers_of(run) return string.gmatch(run.providers, '[^,]+') end

-- Has the dispatchers try the run's lanes again at once.
local function wake_lanes(providers)
  for provider in string.gmatch(providers, '[^,]+') do redis.call('ZADD', key.lanes, 'XX', now, lane_name(provider)) end
end

-- The canary is used up by every device that a request may have reached, whatever the reply.
local function end_canary_slice(lease, reached, trouble)
  add_to('canary_out', -lease.count)
  add_to('canary_used', reached)
  if trouble then redis.call('HSET', key.run, 'canary_trouble', trouble) end
end

local function describe_canary(run)
  local words, accepted = 'The canary of ' .. run.canary .. ' is sent', number(run.accepted)
  if accepted >= number(run.canary) then return words .. '.' end
  return words .. ', and ' .. accepted .. ' of them are accepted (' .. (run.canary_trouble or 'see the results') .. ').'
end

local function pause(cause, reason)
  redis.call('HSET', key.run, 'state', 'paused', 'paused_by', cause, 'reason', reason)
  notice('run.paused', {reason = reason})
end

local function pause_if_only_held_lanes_are_left(run)
  if run.state ~= 'sending' or now >= number(run.expires_at) then return end
  local holds = {}
  for provider in providers_of(run) do
    if number(run[provider .. '.pending']) > 0 then
      if not run[provider .. '.hold'] then return end
      holds[#holds + 1] = provider .. ': ' .. run[provider .. '.hold']
    end
  end
  if #holds > 0 then pause('holds', table.concat(holds, ' ')) end
end

-- Ends the run if its books are closed, or pauses it if it needs a person.
local function review()
  local run = read_hash(key.run)
  if run.ended_at then return end
  if run.fed and number(run.pending) == 0 then
    local state = run.state == 'cancelled' and 'cancelled' or 'done'
    redis.call('HSET', key.run, 'state', state, 'ended_at', now)
    redis.call('HDEL', key.run, 'reason', 'paused_by', 'feed_trouble')
    for provider in providers_of(run) do
      redis.call('HDEL', key.run, provider .. '.hold')
      redis.call('ZREM', key.lanes, lane_name(provider))
    end
    redis.call('ZREM', key.open_runs, args.run)
    redis.call('ZADD', key.ended_runs, now, args.run)
    redis.call('HINCRBY', key.meta, 'kept_devices', number(run.total))
    notice('run.' .. state)
  elseif run.canary and run.state == 'sending' and number(run.canary_used) >= number(run.canary) then
    redis.call('HDEL', key.run, 'canary')
    pause('canary', describe_canary(run))
  elseif run.fed then
    pause_if_only_held_lanes_are_left(run)
  end
end
