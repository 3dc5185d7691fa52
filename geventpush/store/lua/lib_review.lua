-- The changes of state that follow from a run's counts. Comes after lib_state and lib_books.

local function pause(cause, reason)
  if not transition('pause', 'paused_by', cause, 'reason', reason) then return false end
  notice('run.paused', {reason = reason})
  return true
end

-- Pauses the run if `pause --all` is in force. A script calls this where the run could otherwise go on.
local function pause_if_all_are()
  local who = redis.call('HGET', key.paused_all, 'who')
  return who and pause('all', 'Every campaign is paused, by ' .. who .. '.')
end

local function describe_canary(run)
  local words, accepted = 'The canary of ' .. run.canary .. ' is sent', number(run.accepted)
  if accepted >= number(run.canary) then return words .. '.' end
  return words .. ', and ' .. accepted .. ' of them are accepted (' .. (run.canary_trouble or 'see the results') .. ').'
end

-- Says how the run has outgrown its approval, or nothing. Its audience may have more rows, or fewer may be excluded.
local function describe_growth(run)
  if not run.most_devices or run.state ~= 'sending' or now >= number(run.expires_at) then return end
  local how
  if number(run.total) > number(run.most_rows) then
    how = 'its audience has since grown by over a fifth'
  elseif run.outgrown then
    how = 'it would reach over a fifth more'
  end
  return how and 'It was approved for ' .. run.approved_devices .. ' devices, and ' .. how .. '. Resuming it sends to all.'
end

local function pause_if_only_held_lanes_are_left(run)
  if run.state ~= 'sending' or now >= number(run.expires_at) then return end
  local holds, reserves_wait = {}, run.canary_share or (run.winner_after and not run.winner)
  for provider in providers_of(run) do
    if number(run[lane('pending', provider)]) > (reserves_wait and number(run[lane('reserved', provider)]) or 0) then
      if not run[lane('hold', provider)] then return end
      holds[#holds + 1] = provider .. ': ' .. run[lane('hold', provider)]
    end
  end
  if #holds > 0 then pause('holds', table.concat(holds, ' ')) end
end

-- Devices that wait for a later wave, a retry or the morning do not put the pause off, once any other has gone.
local function pause_if_canary_share_is_sent(run)
  if not run.canary_share or run.state ~= 'sending' or number(run.canary_out) > 0 then return end
  local used = number(run.canary_used)
  for provider in providers_of(run) do
    local due = tonumber(run[lane('next_due', provider)])
    if due and (due <= now + 1 or used == 0) then return end
  end
  run_set('canary_sent', 1)
  local trouble = run.canary_trouble and used > number(run.accepted) and ' (' .. run.canary_trouble .. ')' or ''
  local words = string.format('The canary of %s is sent, and %d devices are accepted%s.', run.canary_share, number(run.accepted), trouble)
  if run.fed then return pause('canary', words) end
  return pause('canary', string.format('%s The queue was full, so it was drawn from only the first %d rows of the audience.', words, number(run.total)))
end

-- The wait for the winner starts when only those who await it are pending.
local function schedule_winner_if_test_is_sent(run)
  local LEAST_PATIENCE_MS = 3600000
  if not run.winner_after or run.winner or run.winner_due_at or run.state == 'cancelled' then return end
  if number(run.pending) > number(run.awaiting_winner) then return end
  if number(run.accepted) == 0 and number(run.expired) > 0 then
    run_set('winner_wait_ends', now) -- The whole test came too late, so the rest is not sent either.
  else
    local due = now + run.winner_after
    run_set('winner_due_at', due, 'winner_wait_ends', due + math.max(run.expires_after, LEAST_PATIENCE_MS))
    redis.call('ZADD', key.winners_due, due, args.run)
  end
  wake_lanes(run)
end

-- For a run that gets no more rows, for good or until the queue has room.
local function review_what_is_left(run)
  schedule_winner_if_test_is_sent(run)
  if not pause_if_canary_share_is_sent(run) then pause_if_only_held_lanes_are_left(run) end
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
  local growth = describe_growth(run)
  if run.fed and number(run.pending) == 0 then
    notice('run.' .. transition('finish', 'ended_at', now))
    run_del('feed_trouble', 'cursor', 'winner_trouble')
    redis.call('ZREM', key.winners_due, args.run)
    erase_from_plan()
    for provider in providers_of(run) do
      run_del(lane('hold', provider))
      redis.call('ZREM', key.lanes, lane_name(provider))
    end
    redis.call('ZREM', key.open_runs, args.run)
    redis.call('ZADD', key.ended_runs, now, args.run)
    redis.call('HINCRBY', key.meta, 'kept_devices', number(run.total))
  elseif growth then
    pause('growth', growth)
  elseif run.canary and run.state == 'sending' and number(run.canary_used) >= number(run.canary) then
    run_del('canary')
    pause('canary', describe_canary(run))
  elseif run.fed then
    review_what_is_left(run)
  end
end
