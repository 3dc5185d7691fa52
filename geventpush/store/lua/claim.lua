#!lua flags=allow-oom
-- Uses: gate leases proving canary growth quota backoff pacing reserves
-- Leases the next slice of a lane, if it is due and the libraries above let it go.
-- Given:   run, provider, token, lease_ms, features;
--          most, the largest slice wanted, if there is a limit;
--          the provider's rate (if it has one), ramp_ms and probe_size;
--          is_idle, whether the caller can run a slice alone;
--          alone_after and park_after, the numbers of crashes after which a slice runs alone, or fails.
-- Returns: {lease, job, plan}, the same to a replay;
--          0 if the slice must run alone and the caller is not idle;
--          the name of a feature that the caller lacks;
--          or nothing, having noted when the lane is worth another try.
local run, name = read_hash(key.run), lane_name(args.provider)

local function grant(record, job)
  redis.call('ZADD', key.lease_ends, now + args.lease_ms, args.token)
  return {record, redis.call('HGET', key.jobs, job) or '', run.plan or run.gated_plan or ''}
end

local replayed = redis.call('HGET', key.leases, args.token)
if replayed then return grant(replayed, cjson.decode(replayed).job) end

local reserves_at = release_reserves(run)
local entry, due = unpack(redis.call('ZRANGE', key.lane, 0, 0, 'WITHSCORES'))
if not entry or not run.state then
  if reserves_at then redis.call('ZADD', key.lanes, reserves_at, name) else redis.call('ZREM', key.lanes, name) end
  return false
end
local need = unmet_need(run)
if need then return need end

local function waits_to_run_alone(some_entry)
  return not args.is_idle and tonumber(string.match(some_entry, '(%d+):%d+$')) >= args.alone_after
end

-- While an urgent slice waits to run alone, the pushes behind it go first.
if run.is_urgent and waits_to_run_alone(entry) then
  local waiting = redis.call('ZRANGE', key.lane, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES')
  for at = #waiting - 1, 1, -2 do
    if not waits_to_run_alone(waiting[at]) then entry, due = waiting[at], waiting[at + 1] end
  end
end
local job, offset, whole, crashes, ends = string.match(entry, '(%d+):(%d+):(%d+):(%d+):(%d+)')
local lease = {
  token = args.token, run = args.run, provider = args.provider, job = job, due = tonumber(due), ends = tonumber(ends),
  offset = tonumber(offset), count = math.min(whole, args.most or whole), crashes = tonumber(crashes), claimed_at = now,
  fed = run.fed ~= nil, round = number(run.round), forced = run[lane('forced')] ~= nil, revision = number(run.revision),
  winner = run.winner, is_canary = run.canary_share and true,
}

-- Returns the outcome, and perhaps the reason, of a slice that must end without being sent.
local function drain()
  if run.state == 'cancelled' then return 'cancelled' end
  if run.superseded then return 'expired', 'Superseded' end
  if run.grace and not run[wave_began(lease)] and now > lease.ends - run.expires_after + run.grace then return 'expired', 'MissedGrace' end
  if now >= lease.ends then return 'expired' end
  if lease.crashes > 0 and run.skips_doubt then return 'unknown' end
  if lease.crashes >= args.park_after then return 'failed' end
end

local function not_before(time)
  redis.call('ZADD', key.lanes, math.min(time, lease.ends, reserves_at or time), name)
  return false
end

lease.drain, lease.drain_reason = drain()
if not lease.drain then
  if run.state ~= 'sending' or run[lane('hold')] then return not_before(lease.ends) end
  if run.is_urgent and redis.call('HEXISTS', key.paused_all, 'urgent') == 1 then return not_before(now + 250) end
  lease.is_screening = run[lane('screens')] ~= nil or is_at_limit(run) or run.canary_share and hides_quota_wait(run)
  local due_at = math.max(lease.due, number(run.rests_until))
  local wait = due_at > now and due_at or proving_wait(run, lease)
  if wait then return not_before(wait) end
end

-- Only a slice that may make requests is subject to the canary, the approval, the quota, the back-off and the rates.
if not (lease.drain or lease.is_screening) then
  local shared, next_at = read_hash(key.provider), 0
  local wait = canary_wait(run, lease) or growth_wait(run, lease) or quota_wait(run, shared) or backoff_wait(shared, lease) or pacing_wait(run, shared)
  if wait then return not_before(wait) end
  if waits_to_run_alone(entry) then return 0 end

  if not run.is_urgent then
    next_at = charge_campaign(run, shared, lease)
  elseif args.rate then
    charge_urgent(shared, lease)
  end
  if lease.is_limited then run_add('devices_out', lease.count) end
  if run.grace then run_set(wave_began(lease), 1) end
  if lease.provider_failures > 0 then
    redis.call('HSET', key.provider, 'probe', args.token)
  else
    -- The wait for a rate, a wave or a retry does not count towards a stall.
    note_move(lane('moved_at'), math.max(next_at, lease.due), run)
  end
  -- Charging a rate may have created the provider's hash.
  if args.rate then redis.call('PEXPIRE', key.provider, DAY_MS) end
end
if lease.is_canary then run_add('canary_out', lease.count) end
if lease.proving then run_set(lane('probe'), args.token) end

redis.call('ZREM', key.lane, entry)
if lease.count < tonumber(whole) then
  -- The share of the job that is done joins its time, so that variants which go in small slices take turns.
  if number(run.variants) > 1 then due = math.floor(lease.due) + (lease.offset + lease.count) / (lease.offset + whole) end
  redis.call('ZADD', key.lane, due, lane_entry(job, lease.offset + lease.count, whole - lease.count, lease.crashes, lease.ends))
end
-- The lane goes to the back of the due lanes, since a daemon reads only the first thousand.
redis.call('ZADD', key.lanes, now, name)
local record = cjson.encode(lease)
redis.call('HSET', key.leases, args.token, record)
return grant(record, job)
