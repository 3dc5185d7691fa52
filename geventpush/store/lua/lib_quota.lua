-- Once a provider's daily quota is used up, the app's campaigns wait until it is renewed.
-- Urgent pushes still try, since a quota often spares service messages. `shared` is the provider's hash.
local QUOTA_LOOK_MS = 1000

-- The lane looks again every second, because `resume --force` may end the wait. The wait is no stall.
local function quota_wait(run, shared)
  if run.is_urgent or now >= number(shared.quota_until) then return end
  note_move(lane('moved_at'), now, run)
  return now + QUOTA_LOOK_MS
end

-- Whether the lane seems to have a percentage canary's devices to send, although they wait for the quota.
-- Its slice is then only screened, so that a settlement notes the wait and reviews the run.
local function hides_quota_wait(run)
  if number(run[lane('next_due')]) > now + 1 then return false end
  return number(redis.call('HGET', key.provider, 'quota_until')) > now + 1
end

-- A percentage canary's devices that wait for the quota are not due, so they do not put its pause off.
local function note_quota_in_canary(run)
  local due = run[lane('next_due')]
  local renewed_at = due and redis.call('HGET', key.provider, 'quota_until')
  if not renewed_at or tonumber(renewed_at) <= tonumber(due) then return end
  run[lane('next_due')] = renewed_at
  run_set(lane('next_due'), renewed_at)
end

-- Starts the wait for args.quota_wait, unless another slice has. Needs lib_books.
local function record_quota()
  local wait = args.quota_wait
  if not wait or now < number(redis.call('HGET', key.provider, 'quota_until')) then return end
  redis.call('HSET', key.provider, 'quota_until', string.format('%d', wait.until_ms), 'quota_reason', wait.reason)
  notice('quota.used_up', {provider = args.provider, reason = wait.reason})
end
