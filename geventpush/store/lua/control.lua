#!lua flags=allow-oom
-- Uses: state books review history drafts runs proving
-- Applies one action to a run that has not ended. It only sets fields: the claims that follow do the rest.
-- Given:   run, token, action, and what that action's function below reads;
--          history, the entry to record if a person asks.
-- Returns: 1 if the action changed the run, to a replay too; or else 0.
local run = read_hash(key.run)
if run.control == args.token then return 1 end
if not run.state or run.ended_at then return 0 end

local function wake()
  wake_lanes(run)
  redis.call('ZADD', key.feeds, 'XX', now, args.run)
end

local function lift_hold(provider)
  if not run[lane('hold', provider)] then return false end
  run_del(lane('hold', provider))
  prove_again(provider)
  if args.force then run_set(lane('forced', provider), 1, lane('open', provider), 1) end
  return true
end

local function note_moves()
  note_move('moved_at', now)
  for provider in providers_of(run) do note_move(lane('moved_at', provider), now) end
end

local function resume()
  if run.canary_sent then run_del('canary_share', 'canary_sent') end
  if pause_if_all_are() then return end
  transition(run.started_at and 'resume' or 'resume_unstarted')
  note_moves()
  notice('run.resumed')
  wake()
  review()
end

local function close_feed()
  run_set('fed', 1, 'step', args.token)
  redis.call('ZREM', key.feeds, args.run)
  review()
end

local actions = {}

-- Given cause and reason. A pause with another cause replaces the one in force.
function actions.pause() return run.paused_by ~= args.cause and pause(args.cause, args.reason) end

-- Lifts the pause and every hold. With force, those lanes skip proving and are never held again.
-- A run that paused for its growth is resumed only with allows_growth, and then has no limit.
function actions.resume()
  if run.paused_by == 'growth' then
    if not args.allows_growth then return false end
    run_del('most_devices')
  end
  local lifted = false
  for provider in providers_of(run) do lifted = lift_hold(provider) or lifted end
  if lifted then run_add('round', 1) end
  if not (lifted or run.state == 'paused') then return false end
  resume()
  return true
end

-- Given provider, reason, and the round in which the pushes that drew the blame were sent.
function actions.hold()
  local is_exempt = run.is_urgent or run.state == 'cancelled' or run[lane('forced')] or run[lane('hold')]
  if is_exempt or number(run.round) ~= args.round then return false end
  run_set(lane('hold'), args.reason)
  notice('lane.held', {provider = args.provider, reason = args.reason})
  review()
  return true
end

-- Lifts the hold of one provider's lane, but never a person's pause.
function actions.release()
  if not lift_hold(args.provider) then return false end
  run_add('round', 1)
  if run.state == 'sending' or run.paused_by == 'holds' then resume() end
  return true
end

-- These two follow the app's flag, so that a `pause --all` and a `resume --all` at once leave the runs alike.
function actions.pause_all() return run.state ~= 'paused' and pause_if_all_are() end

function actions.resume_all()
  if run.paused_by ~= 'all' or redis.call('EXISTS', key.paused_all) == 1 then return false end
  resume()
  return true
end

function actions.cancel()
  if not transition('cancel') then return false end
  for provider in providers_of(run) do run_del(lane('hold', provider)) end
  redis.call('ZREM', key.winners_due, args.run)
  wake()
  if run.cron_moment then close_feed() end
  return true
end

-- Expires a paused run because its cron campaign's next run is starting. Resuming it later would send two at once.
function actions.supersede()
  if run.state ~= 'paused' or run.superseded then return false end
  run_set('superseded', 1, 'expires_at', math.min(now, run.expires_at))
  wake()
  return true
end

-- A run that expired while it was paused has not started, but its rows may be read already.
local function can_move()
  return not (run.started_at or run.fed or number(run.total) > 0) and run.last_run == args.last_run
end

local function move()
  run_del('is_local')
  for field, value in pairs(args.times) do run_set(field, value) end
  -- The new step stops a feeder that still has the old times.
  run_set('step', args.token)
  if run.winner then run_set('winner_wait_ends', args.times.expires_at) end
  keep_history(args.times.due_at + HISTORY_OF_RUN_MS)
end

-- Given old_revision, revision, rate, fingerprint, needs, title and search_text, and the plan as a blob.
-- An edit that approves a draft also has draft, for lib_drafts, and limits, which bind a run that has not started.
-- One that moves the run has times, its new fields; and for a cron campaign last_run, the latest that the caller saw.
-- The lanes prove themselves again, since the new message may be refused.
function actions.edit()
  if number(run.revision) ~= args.old_revision or draft_has_moved() then return false end
  if args.times then
    if not can_move() then return false end
    move()
  end
  change_draft()
  for field, value in pairs(not run.started_at and args.limits or {}) do run_set(field, value) end
  store_plan()
  run_set('revision', args.revision, 'rate', args.rate or 0, 'title', args.title, 'search_text', args.search_text)
  run_del('next_at')
  run_add('round', 1)
  for provider in providers_of(run) do
    if not run[lane('forced', provider)] then prove_again(provider) end
  end
  -- The first and the latest content are both recognised, since either may be submitted again.
  local known = redis.call('HGET', key.fingerprints, args.run)
  if known then redis.call('HSET', key.fingerprints, args.run, string.match(known, '[^,]*') .. ',' .. args.fingerprint) end
  notice('run.edited', {revision = args.revision})
  wake()
  return true
end

-- Given revision, providers and needs, and as a blob the plan, which differs only in naming more providers.
function actions.add_providers()
  if number(run.revision) ~= args.revision or run.cursor then return false end
  store_plan()
  run_set('providers', args.providers)
  return true
end

-- Given winner, a variant's name, and basis. Claims then move the jobs that awaited it into their lanes.
function actions.declare_winner()
  local is_too_late = run.state == 'cancelled' or run.superseded or now >= (tonumber(run.winner_wait_ends) or math.huge)
  redis.call('ZREM', key.winners_due, args.run)
  if not run.winner_after or run.cron_moment or run.winner or is_too_late then return false end
  local expires_at = math.max(run.expires_at, now + run.expires_after + (run.is_local and 86400000 or 0))
  run_set('winner', args.winner, 'winner_basis', args.basis, 'winner_at', now, 'winner_wait_ends', expires_at, 'expires_at', expires_at)
  run_del('winner_trouble')
  if run.winner_due_at and not run.fed then run_set('winner_rows', run.total) end
  note_moves()
  notice('run.winner_chosen', {variant = args.winner, basis = args.basis})
  wake()
  return true
end

-- Given delay_ms, and perhaps a reason why the winner cannot be chosen just now.
function actions.postpone_winner()
  if redis.call('ZADD', key.winners_due, 'XX', 'CH', now + args.delay_ms, args.run) == 1 and args.reason then
    run_set('winner_trouble', args.reason)
  end
end

-- Given reason, which says why the audience cannot be read just now.
function actions.note_feed_trouble() run_set('feed_trouble', args.reason) end

-- The queue is full, so the lanes that could send will get no more rows until the held or reserved devices move.
function actions.note_no_room() review_what_is_left(run) end

-- Gives up on the rest of a cancelled or expired run's audience, which cannot be read.
function actions.close_feed()
  if run.fed then return false end
  redis.call('UNLINK', key.seen, key.unfiled)
  close_feed()
  return true
end

if not actions[args.action]() then return 0 end
run_set('control', args.token)
record_history(args.history)
return 1
