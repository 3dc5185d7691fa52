-- Once a provider's daily quota is used up, the app's campaigns wait until it is renewed.
-- Urgent pushes still try, since a quota often spares service messages. `shared` is the provider's hash.
local QUOTA_LOOK_MS = 1000

-- The lane looks again every second, because `resume --force` may end the wait. The wait is no stall.
local function quota_wait(run, shared)
  if run.is_urgent or now >= number(shared.quota_until) then return end
  note_move(lane('moved_at'), now, run)
  return now + QUOTA_LOOK_MS
end

-- Starts the wait for args.quota_wait, unless another slice has. Needs lib_books.
local function record_quota()
  local wait = args.quota_wait
  if not wait or now < number(redis.call('HGET', key.provider, 'quota_until')) then return end
  redis.call('HSET', key.provider, 'quota_until', string.format('%d', wait.until_ms), 'quota_reason', wait.reason)
  notice('quota.used_up', {provider = args.provider, reason = wait.reason})
end
