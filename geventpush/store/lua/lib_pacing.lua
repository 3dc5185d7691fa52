-- The rates of a run and of its provider. Each keeps `next_at`, the time before which no slice may start.
-- A claim charges a whole slice in advance, and its settlement refunds the devices that made no request.
local RATE_WINDOW_MS, RAMP_IDLE_MS, MAX_DEBT_MS = 100, 60000, 60000

-- Charges `count` devices to the rate in `hash`, and returns its new `next_at`.
-- Up to one window of a late claim is made good; an idle spell earns nothing.
local function charge(hash, next_at, count, rate, latest)
  local start = now - next_at > 1000 and now or math.max(next_at, now - RATE_WINDOW_MS)
  local charged_until = math.min(start + count * 1000 / rate, latest or math.huge)
  redis.call('HSET', hash, 'next_at', charged_until)
  return charged_until, math.max(charged_until - start, 0) / count
end

-- The provider's rate at this point of its ramp, which starts again after a minute of idling.
local function ramped(shared, rate)
  if args.ramp_ms == 0 then return rate end
  local ramp_from = now - number(shared.paced_until) > RAMP_IDLE_MS and now or number(shared.ramp_from)
  redis.call('HSET', key.provider, 'ramp_from', ramp_from)
  return math.min(rate, math.max(rate * (now - ramp_from) / args.ramp_ms, rate / 100, 10))
end

-- A run's lanes share its rate. One whose provider is busy whenever that rate is free would never
-- get a turn, so after it has been passed over a few times it may go a window early.
local function is_owed_a_turn(run)
  local _, other_providers = string.gsub(run.providers, ',', '')
  return number(run[args.provider .. '.passed_over']) > other_providers
end

local function take_turn(run)
  for provider in string.gmatch(run.providers, '[^,]+') do
    if number(run[provider .. '.pending']) > 0 then redis.call('HINCRBY', key.run, provider .. '.passed_over', 1) end
  end
  redis.call('HDEL', key.run, args.provider .. '.passed_over')
end

-- Cuts a campaign's slice to one window of each rate, and charges it. Returns when the next may start.
local function keep_pace(lease, run, shared)
  local run_rate, provider_rate = number(run.rate), args.rate and ramped(shared, args.rate) or 0
  for _, rate in ipairs({run_rate, provider_rate}) do
    if rate > 0 then lease.count = math.min(lease.count, math.max(1, math.floor(rate * RATE_WINDOW_MS / 1000))) end
  end
  local run_next_at, provider_next_at = 0, 0
  if run_rate > 0 then
    run_next_at, lease.run_ms_each = charge(key.run, number(run.next_at), lease.count, run_rate)
    take_turn(run)
  end
  if provider_rate > 0 then
    provider_next_at, lease.provider_ms_each = charge(key.provider, number(shared.next_at), lease.count, provider_rate)
    redis.call('HSET', key.provider, 'paced_until', provider_next_at)
  end
  return math.max(run_next_at, provider_next_at)
end

-- Urgent pushes never wait for the provider's rate but count against it, so campaigns slow down
-- afterwards, for up to a minute.
local function overdraw(lease, shared)
  local next_at = number(shared.next_at)
  local _, ms_each = charge(key.provider, next_at, lease.count, args.rate, math.max(next_at, now + MAX_DEBT_MS))
  lease.provider_ms_each = ms_each
end

local function refund(lease, count)
  for hash, ms_each in pairs({[key.run] = lease.run_ms_each, [key.provider] = lease.provider_ms_each}) do
    local next_at = redis.call('HGET', hash, 'next_at')
    if next_at then redis.call('HSET', hash, 'next_at', next_at - count * ms_each) end
  end
end
