-- During an outage, all of an app's runs wait for the provider, and one slice at a time probes it.
-- See "Back-off" in docs/run-state.md. `shared` is the provider's hash.

local function backoff_wait(shared, lease)
  lease.provider_failures, lease.provider_ok_at = number(shared.failures), number(shared.ok_at)
  if lease.provider_failures == 0 then return end
  if now < number(shared.blocked_until) or is_leased(shared.probe) then return SOON end
  -- Only the first probe may have several devices. One that fails twice may do so because of one of them.
  cut_slice(lease, lease.provider_failures == 1 and args.probe_size or 1)
end

-- Starts or lengthens the back-off for args.backoff, or ends it for args.provider_answered. Needs lib_books.
local function record_backoff(lease)
  local shared = read_hash(key.provider)
  local failures = number(shared.failures)
  -- Many slices in flight meet the same outage. Only the first to settle counts, and after it only the probes.
  local is_news = failures == (lease.provider_failures or 0)
  if args.backoff then
    local blocked_until = math.max(now + args.backoff.delay_ms, number(shared.blocked_until))
    if is_news or failures > 0 then redis.call('HSET', key.provider, 'blocked_until', blocked_until) end
    if is_news then
      redis.call('HSET', key.provider, 'failures', failures + 1, 'trouble', args.backoff.reason)
      if args.backoff.restart_ramp then redis.call('HSET', key.provider, 'restart_ramp', 1) end
      if failures == 0 then
        redis.call('HSET', key.provider, 'down_since', now)
        notice('dependency.down', {provider = args.provider, reason = args.backoff.reason})
      end
    end
  elseif args.provider_answered and is_news then
    redis.call('HSET', key.provider, 'ok_at', now)
    if failures > 0 then
      if shared.restart_ramp then redis.call('HSET', key.provider, 'ramp_from', now) end
      redis.call('HDEL', key.provider, 'failures', 'trouble', 'blocked_until', 'down_since', 'restart_ramp', 'probe')
      notice('dependency.up', {provider = args.provider, down_ms = now - number(shared.down_since)})
    end
  end
  redis.call('PEXPIRE', key.provider, DAY_MS)
end
