-- The rate of a run and the rate of its provider. Each keeps `next_at`, the time before which no slice may start.
-- A claim charges for a whole slice in advance, and settling refunds the devices that made no request.
-- `shared` is the provider's hash.
local RATE_WINDOW_MS, RAMP_IDLE_MS, MAX_DEBT_MS = 100, 60000, 60000

-- Charges `count` devices to the rate in `hash`. Returns its new `next_at`, and the milliseconds that each device cost.
-- A claim that comes late may catch up by one window. After a second of idling, there is nothing to catch up.
local function charge(hash, next_at, count, rate, latest)
  local start = now - next_at > 1000 and now or math.max(next_at, now - RATE_WINDOW_MS)
  local charged_until = math.min(start + count * 1000 / rate, latest or math.huge)
  redis.call('HSET', hash, 'next_at', charged_until)
  return charged_until, math.max(charged_until - start, 0) / count
end

-- Returns the provider's rate at this point of its ramp. The ramp starts again after a minute of idling.
local function ramped(shared, rate)
  if args.ramp_ms == 0 then return rate end
  local ramp_from = now - number(shared.paced_until) > RAMP_IDLE_MS and now or number(shared.ramp_from)
  redis.call('HSET', key.provider, 'ramp_from', ramp_from)
  return math.min(rate, math.max(rate * (now - ramp_from) / args.ramp_ms, rate / 100, 10))
end

local function pacing_wait(run, shared)
  -- A run's lanes share its rate. A lane whose provider is busy whenever that rate is free would never
  -- get a turn. So once it has been passed over as often as there are providers, it may go early.
  if number(run.next_at) > now and number(run[lane('passed_over')]) < count_providers(run) then
    -- Waiting for the run's own rate is never a stall. Waiting while others use up the provider's may become one.
    note_move(lane('moved_at'), tonumber(run.next_at), run)
    return tonumber(run.next_at)
  elseif args.rate and number(shared.next_at) > now and not run.is_urgent then
    if not run[lane('waits_for_rate')] then run_set(lane('waits_for_rate'), 1) end
    return tonumber(shared.next_at)
  end
end

-- Cuts a campaign's slice to one window of each rate, and charges for it. Returns when the next slice may start.
local function charge_campaign(run, shared, lease)
  local run_rate, provider_rate = number(run.rate), args.rate and ramped(shared, args.rate) or 0
  for _, rate in ipairs({run_rate, provider_rate}) do
    if rate > 0 then cut_slice(lease, math.max(1, math.floor(rate * RATE_WINDOW_MS / 1000))) end
  end
  local run_next_at, provider_next_at = 0, 0
  if run_rate > 0 then
    run_next_at, lease.run_ms_each = charge(key.run, number(run.next_at), lease.count, run_rate)
    for provider in providers_of(run) do
      if number(run[lane('pending', provider)]) > 0 then run_add(lane('passed_over', provider), 1) end
    end
    run_del(lane('passed_over'))
  end
  if provider_rate > 0 then
    provider_next_at, lease.provider_ms_each = charge(key.provider, number(shared.next_at), lease.count, provider_rate)
    redis.call('HSET', key.provider, 'paced_until', provider_next_at)
  end
  if run[lane('waits_for_rate')] then run_del(lane('waits_for_rate')) end
  return math.max(run_next_at, provider_next_at)
end

-- Urgent pushes never wait for the provider's rate but count against it, so campaigns slow down
-- afterwards, for up to a minute.
local function charge_urgent(shared, lease)
  local next_at = number(shared.next_at)
  lease.provider_ms_each = select(2, charge(key.provider, next_at, lease.count, args.rate, math.max(next_at, now + MAX_DEBT_MS)))
end

local function refund(lease, count)
  for hash, ms_each in pairs({[key.run] = lease.run_ms_each, [key.provider] = lease.provider_ms_each}) do
    local next_at = redis.call('HGET', hash, 'next_at')
    if next_at then redis.call('HSET', hash, 'next_at', next_at - count * ms_each) end
  end
end
