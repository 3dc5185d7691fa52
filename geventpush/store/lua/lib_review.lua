-- The changes of state that follow from a run's counts. Comes after lib_state and lib_books.

local function pause(cause, reason)
  if not transition('pause', 'paused_by', cause, 'reason', reason) then return false end
  notice('run.paused', {reason = reason})
  return true
end

local function describe_canary(run)
  local words, accepted = 'The canary of ' .. run.canary .. ' is sent', number(run.accepted)
  if accepted >= number(run.canary) then return words .. '.' end
  return words .. ', and ' .. accepted .. ' of them are accepted (' .. (run.canary_trouble or 'see the results') .. ').'
end

local function pause_if_only_held_lanes_are_left(run)
  if run.state ~= 'sending' or now >= number(run.expires_at) then return end
  local holds = {}
  for provider in providers_of(run) do
    if number(run[lane('pending', provider)]) > 0 then
      if not run[lane('hold', provider)] then return end
      holds[#holds + 1] = provider .. ': ' .. run[lane('hold', provider)]
    end
  end
  if #holds > 0 then pause('holds', table.concat(holds, ' ')) end
end

-- Takes an erased user out of the plan of a run that has ended, whose query needed them until then.
-- `erased_parts` is a JSON list of pairs: a piece of the plan's text, and what replaces it.
local function erase_from_plan()
  local parts = run_get('erased_parts')
  if not parts then return end
  local field = run_get('plan') and 'plan' or 'gated_plan'
  local plan = run_get(field)
  for _, pair in ipairs(cjson.decode(parts)) do
    local pieces, from = {}, 1
    local first, last = string.find(plan, pair[1], from, true)
    while first do
      pieces[#pieces + 1], from = string.sub(plan, from, first - 1) .. pair[2], last + 1
      first, last = string.find(plan, pair[1], from, true)
    end
    plan = table.concat(pieces) .. string.sub(plan, from)
  end
  run_set(field, plan)
  run_del('erased_parts')
end

-- Ends the run if every row is read and none is pending, or pauses it if it needs a person.
-- A script calls this last, after it has changed the counts. It passes the run's hash if its copy is up to date.
local function review(run)
  run = run or read_hash(key.run)
  if run.ended_at then return end
  if run.fed and number(run.pending) == 0 then
    notice('run.' .. transition('finish', 'ended_at', now))
    run_del('feed_trouble', 'cursor')
    erase_from_plan()
    for provider in providers_of(run) do
      run_del(lane('hold', provider))
      redis.call('ZREM', key.lanes, lane_name(provider))
    end
    redis.call('ZREM', key.open_runs, args.run)
    redis.call('ZADD', key.ended_runs, now, args.run)
    redis.call('HINCRBY', key.meta, 'kept_devices', number(run.total))
  elseif run.canary and run.state == 'sending' and number(run.canary_used) >= number(run.canary) then
    run_del('canary')
    pause('canary', describe_canary(run))
  elseif run.fed then
    pause_if_only_held_lanes_are_left(run)
  end
end
