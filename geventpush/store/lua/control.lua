#!lua flags=allow-oom
-- Uses: books
-- Uses: runs
-- Changes a run's state. Only flags change: claim and settle do the rest.
-- Returns 1 if anything changed, to a replay too, or else 0.
local run = read_hash(key.run)
if run.control == args.token then return 1 end
if not run.state or run.ended_at then return 0 end

local function wake()
  wake_lanes(run.providers)
  redis.call('ZADD', key.feeds, 'XX', now, args.run)
end

local function prove_again(provider)
  for _, field in ipairs({'open', 'accepted', 'dead', 'refused'}) do redis.call('HDEL', key.run, provider .. '.' .. field) end
end

local function release(provider)
  local function lane(field) return provider .. '.' .. field end
  if not run[lane('hold')] then return false end
  redis.call('HDEL', key.run, lane('hold'))
  prove_again(provider)
  if args.force then redis.call('HSET', key.run, lane('forced'), 1, lane('open'), 1) end
  return true
end

local function go_on()
  redis.call('HSET', key.run, 'state', run.started_at and 'sending' or 'scheduled', 'moved_at', now)
  redis.call('HDEL', key.run, 'reason', 'paused_by')
  for provider in providers_of(run) do note_move(provider .. '.moved_at', now) end
  notice('run.resumed')
  wake()
  review()
end

local function close_feed()
  redis.call('HSET', key.run, 'fed', 1, 'step', args.token)
  redis.call('ZREM', key.feeds, args.run)
  review()
end

local actions = {}

function actions.pause()
  if run.state == 'cancelled' or run.paused_by == args.cause then return false end
  pause(args.cause, args.reason)
  return true
end

function actions.resume()
  local released = false
  for provider in providers_of(run) do released = release(provider) or released end
  if released then add_to('round', 1) end
  if not (released or run.state == 'paused') then return false end
  go_on()
  return true
end

-- Lifts one lane's hold, but never a person's pause.
function actions.release()
  if not release(args.provider) then return false end
  add_to('round', 1)
  if run.state == 'sending' or run.paused_by == 'holds' then go_on() end
  return true
end

function actions.cancel()
  if run.state == 'cancelled' then return false end
  redis.call('HSET', key.run, 'state', 'cancelled')
  redis.call('HDEL', key.run, 'reason', 'paused_by')
  for provider in providers_of(run) do redis.call('HDEL', key.run, provider .. '.hold') end
  wake()
  if run.cron_moment then close_feed() end
  return true
end

-- A cron campaign's next run is starting. Resuming this one later would send two at once.
function actions.supersede()
  if run.state ~= 'paused' or run.superseded then return false end
  redis.call('HSET', key.run, 'superseded', 1, 'expires_at', math.min(now, run.expires_at))
  wake()
  return true
end

-- Takes the next blob as the plan. A new message must prove itself, as the first did.
function actions.edit()
  if number(run.revision) ~= args.old_revision then return false end
  store_plan(key.run)
  redis.call('HSET', key.run, 'revision', args.revision, 'rate', args.rate or 0)
  redis.call('HDEL', key.run, 'next_at')
  add_to('round', 1)
  for provider in providers_of(run) do
    if not run[provider .. '.forced'] then prove_again(provider) end
  end
  -- A script may still hold the first file, and its author the latest.
  local known = args.fingerprint and redis.call('HGET', key.fingerprints, args.run)
  if known then redis.call('HSET', key.fingerprints, args.run, string.match(known, '[^,]*') .. ',' .. args.fingerprint) end
  notice('run.edited', {revision = args.revision})
  wake()
  return true
end

-- Takes the next blob as the plan, which names more providers and is otherwise the same.
function actions.add_providers()
  if number(run.revision) ~= args.revision or run.cursor then return false end
  store_plan(key.run)
  redis.call('HSET', key.run, 'providers', args.providers)
  return true
end

function actions.note_feed_trouble()
  redis.call('HSET', key.run, 'feed_trouble', args.reason)
  return false
end

-- The queue is full, so no more rows will come for the lanes that could send.
function actions.note_no_room()
  pause_if_only_held_lanes_are_left(run)
  return false
end

-- For a cancelled or expired run whose audience cannot be read: what was read is all there is.
function actions.close_feed()
  if run.fed then return false end
  redis.call('UNLINK', key.seen, key.unfiled)
  close_feed()
  return true
end

if not actions[args.action]() then return 0 end
redis.call('HSET', key.run, 'control', args.token)
return 1
