#!lua flags=allow-oom
-- Uses: gate
-- Uses: pacing
-- Leases a slice of one lane under args.token, if one is due, unpaused and within the rates.
-- Returns {lease, job, plan}, the same to a replay; or 'alone' if the next slice may have killed
-- daemons and the caller is not idle; or nothing, having noted when the lane is worth another try.
local FIRST_PROBE, LOOK_AGAIN_MS, DAY_MS = 100, 250, 86400000

local run, provider, name = read_hash(key.run), args.provider, lane_name(args.provider)
local function field_of_lane(field) return provider .. '.' .. field end
local function lane(field) return run[field_of_lane(field)] end

local function grant(record, job)
  redis.call('ZADD', key.lease_ends, now + args.lease_ms, args.token)
  return {record, redis.call('HGET', key.jobs, job) or '', run.plan or run.gated_plan or ''}
end

local replayed = redis.call('HGET', key.leases, args.token)
if replayed then return grant(replayed, cjson.decode(replayed).job) end

local entry, due = unpack(redis.call('ZRANGE', key.lane, 0, 0, 'WITHSCORES'))
if not entry or not run.state then
  redis.call('ZREM', key.lanes, name)
  return false
end

local need = unmet_need(run)
if need then return need end

local function is_suspect(some_entry) return tonumber(string.match(some_entry, '(%d+):%d+$')) >= args.alone_after end

-- While an urgent slice waits to run alone, the pushes behind it pass.
if run.is_urgent and not args.is_idle and is_suspect(entry) then
  local waiting = redis.call('ZRANGE', key.lane, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES')
  for at = #waiting - 1, 1, -2 do
    if not is_suspect(waiting[at]) then entry, due = waiting[at], waiting[at + 1] end
  end
end
local job, offset, whole, crashes, ends = string.match(entry, '(%d+):(%d+):(%d+):(%d+):(%d+)')
local lease = {
  token = args.token, run = args.run, provider = provider, job = job, due = tonumber(due), ends = tonumber(ends),
  offset = tonumber(offset), count = tonumber(whole), crashes = tonumber(crashes), claimed_at = now,
  fed = run.fed ~= nil, round = number(run.round), forced = lane('forced') ~= nil, revision = number(run.revision),
}
-- The devices of one wave all end together, so their end names it.
local began = 'began:' .. ends
if run.state == 'cancelled' then
  lease.drain = 'cancelled'
elseif run.superseded then
  lease.drain, lease.drain_reason = 'expired', 'Superseded'
elseif run.grace and not run[began] and now > lease.ends - run.expires_after + run.grace then
  lease.drain, lease.drain_reason = 'expired', 'MissedGrace'
elseif now >= lease.ends then
  lease.drain = 'expired'
elseif lease.crashes > 0 and run.skips_doubt then
  lease.drain = 'unknown'
elseif lease.crashes >= args.park_after then
  lease.drain = 'failed'
end

local function not_before(time)
  redis.call('ZADD', key.lanes, math.min(time, lease.ends), name)
  return false
end

local function is_leased(token) return token and redis.call('HEXISTS', key.leases, token) == 1 end

local function limit_to(most) lease.count = math.min(lease.count, most) end

limit_to(args.most or lease.count)
if not lease.drain then
  if run.state ~= 'sending' or lane('hold') then return not_before(lease.ends) end
  if lease.due > now then return not_before(lease.due) end
  if not lane('open') then
    if is_leased(lane('probe')) then return not_before(now + LOOK_AGAIN_MS) end
    lease.proving = {accepted = number(lane('accepted')), dead = number(lane('dead')), refused = number(lane('refused'))}
  end
  lease.is_screening = lane('screens') ~= nil
end

-- Only a slice that may make requests is subject to the canary, the back-off and the rates.
if not (lease.drain or lease.is_screening) then
  if lease.proving then limit_to(FIRST_PROBE + lease.proving.dead) end
  if run.canary then
    local room = run.canary - number(run.canary_used) - number(run.canary_out)
    if room <= 0 then return not_before(now + LOOK_AGAIN_MS) end
    local _, other_providers = string.gsub(run.providers, ',', '')
    limit_to(math.min(room, math.ceil(run.canary / (other_providers + 1))))
  end

  local shared = read_hash(key.provider)
  lease.provider_failures, lease.provider_ok_at = number(shared.failures), number(shared.ok_at)
  if lease.provider_failures > 0 then
    if now < number(shared.blocked_until) or is_leased(shared.probe) then
      return not_before(now + LOOK_AGAIN_MS)
    end
    -- A whole request that fails twice may do so for one device in it.
    limit_to(lease.provider_failures == 1 and args.probe_size or 1)
  end

  -- Waiting for the run's own rate is no stall. Waiting while others use the provider's may become one.
  if number(run.next_at) > now and not is_owed_a_turn(run) then
    note_move(field_of_lane('moved_at'), tonumber(run.next_at))
    return not_before(tonumber(run.next_at))
  elseif args.rate and number(shared.next_at) > now and not run.is_urgent then
    redis.call('HSETNX', key.run, field_of_lane('waits_for_rate'), 1)
    return not_before(tonumber(shared.next_at))
  end

  if is_suspect(entry) and not args.is_idle then return 'alone' end

  if not run.is_urgent then
    local next_at = keep_pace(lease, run, shared)
    if lease.provider_failures == 0 then note_move(field_of_lane('moved_at'), next_at) end
    if lane('waits_for_rate') then redis.call('HDEL', key.run, field_of_lane('waits_for_rate')) end
  elseif args.rate then
    overdraw(lease, shared)
  end
  if run.canary then
    lease.is_canary = true
    redis.call('HINCRBY', key.run, 'canary_out', lease.count)
  end
  if run.grace then redis.call('HSET', key.run, began, 1) end
  if lease.provider_failures > 0 then redis.call('HSET', key.provider, 'probe', args.token) end
  redis.call('PEXPIRE', key.provider, DAY_MS)
end
if lease.proving then redis.call('HSET', key.run, field_of_lane('probe'), args.token) end

-- So that the wait for a wave or a retry does not count towards a stall.
note_move(field_of_lane('moved_at'), lease.provider_failures == 0 and lease.due or 0)
redis.call('ZREM', key.lane, entry)
if lease.count < tonumber(whole) then
  local rest = lane_entry(job, lease.offset + lease.count, whole - lease.count, lease.crashes, lease.ends)
  redis.call('ZADD', key.lane, due, rest)
end
-- To the back of the due lanes, of which a daemon reads only the first thousand.
redis.call('ZADD', key.lanes, now, name)
local record = cjson.encode(lease)
redis.call('HSET', key.leases, args.token, record)
return grant(record, job)
