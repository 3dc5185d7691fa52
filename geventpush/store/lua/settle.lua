#!lua flags=allow-oom
-- Uses: books
-- Uses: pacing
-- Uses: reports
-- Uses: timeline
-- Ends a lease: records its outcomes and enqueues the devices to try again, together.
-- Blobs: result member, ledger entry, the jobs, then a digest and a record for each dead token.
-- Returns 1, to a replay too, or 0 and writes nothing if the lease was taken back.
local MAX_RESULTS, DAY_MS, NEXT_TRY_MS = 100000, 86400000, 2000

local member, held = next_blob(), redis.call('HGET', key.leases, args.token)
if not held then return redis.call('ZSCORE', key.results, member) and 1 or 0 end
local lease, provider = cjson.decode(held), args.provider
redis.call('HDEL', key.leases, args.token)
redis.call('ZREM', key.lease_ends, args.token)

local function lane(field) return provider .. '.' .. field end

local left_in_job = redis.call('HINCRBY', key.jobs, lease.job .. '.left', -lease.count)
if left_in_job <= 0 then
  redis.call('HINCRBY', key.meta, 'queued_bytes', 0 - redis.call('HSTRLEN', key.jobs, lease.job))
  redis.call('HDEL', key.jobs, lease.job, lease.job .. '.left')
end
add_pending(provider, -lease.count)
record(args.outcomes, args.reasons)
for _, job in ipairs(args.requeues) do
  local due = args.keeps_place and job.delay_ms == 0 and lease.due - 1 or now + job.delay_ms
  enqueue(key.lane, provider, job.count, due, lease.ends, lease.is_screening and lease.crashes)
end
if lease.is_canary then end_canary_slice(lease, args.reached, args.trouble) end

local unrequested = lease.drain and 0 or lease.count - args.requested
if unrequested > 0 then refund(lease, unrequested) end
-- A rate or a probe may cut a job into single devices. So once a slice has ended without a request,
-- whole jobs are screened for more such devices, until one holds a device that can be sent.
if args.ends_unsent and (left_in_job > 0 or lease.is_screening) then
  redis.call('HSET', key.run, lane('screens'), 1)
elseif lease.is_screening then
  redis.call('HDEL', key.run, lane('screens'))
end
if lease.is_canary or lease.proving or unrequested > 0 then wake_lanes(redis.call('HGET', key.run, 'providers')) end
if args.retired > 0 then
  local first, since, score = #ARGV - 2 * args.retired + 1, {}, string.format('%d', now)
  for at = first, #ARGV, 2 do
    since[at - first + 1], since[at - first + 2] = score, ARGV[at]
  end
  redis.call('HSET', key.dead, unpack(ARGV, first))
  redis.call('ZADD', key.dead_since, unpack(since))
end

local run = read_hash(key.run)
-- Another program may have made this public key something else, which must not strand the run.
local is_in_results = type(redis.pcall('ZADD', key.results, now, member)) == 'number'
-- Urgent slices are many and small, so they have a limit of their own and push no campaign out.
if is_in_results and run.is_urgent then
  redis.call('ZADD', key.urgent_results, now, member)
  if redis.call('ZCARD', key.urgent_results) > MAX_RESULTS then
    redis.call('ZREM', key.results, redis.call('ZPOPMIN', key.urgent_results)[1])
  end
elseif is_in_results then
  redis.call('ZREMRANGEBYRANK', key.results, 0, -MAX_RESULTS - redis.call('ZCARD', key.urgent_results) - 1)
end

pass_on(args.report)
mark_timeline(run, args.outcomes)
if args.moved then
  note_move('moved_at', now)
  note_move(lane('moved_at'), now)
end
if args.waits_for then
  local longest = 0
  for _, job in ipairs(args.requeues) do longest = math.max(longest, job.delay_ms) end
  redis.call('HSET', key.run, lane('waits_for'), args.waits_for, lane('waits_until'), now + longest + NEXT_TRY_MS)
end

-- What was learnt before a resume says nothing of the settings after it.
if lease.round == number(run.round) then
  for field, count in pairs(args.lane_counts or {}) do redis.call('HSET', key.run, lane(field), count) end
  if args.opens_lane then redis.call('HSET', key.run, lane('open'), 1) end
  if args.hold and run.state ~= 'cancelled' and redis.call('HSETNX', key.run, lane('hold'), args.hold) == 1 then
    notice('lane.held', {provider = provider, reason = args.hold})
  end
end

-- Of all the slices that meet one outage, the first counts; after it, only the probes.
local shared = read_hash(key.provider)
local failures = number(shared.failures)
local is_news = failures == (lease.provider_failures or 0)
if args.backoff then
  local blocked_until = math.max(now + args.backoff.delay_ms, number(shared.blocked_until))
  if is_news or failures > 0 then redis.call('HSET', key.provider, 'blocked_until', blocked_until) end
  if is_news then
    redis.call('HSET', key.provider, 'failures', failures + 1, 'trouble', args.backoff.reason)
    if args.backoff.restart_ramp then redis.call('HSET', key.provider, 'restart_ramp', 1) end
    if failures == 0 then
      redis.call('HSET', key.provider, 'down_since', now)
      notice('dependency.down', {provider = provider, reason = args.backoff.reason})
    end
  end
elseif args.provider_answered and is_news then
  redis.call('HSET', key.provider, 'ok_at', now)
  if failures > 0 then
    if shared.restart_ramp then redis.call('HSET', key.provider, 'ramp_from', now) end
    redis.call('HDEL', key.provider, 'failures', 'trouble', 'blocked_until', 'down_since', 'restart_ramp', 'probe')
    notice('dependency.up', {provider = provider, down_ms = now - number(shared.down_since)})
  end
end
redis.call('PEXPIRE', key.provider, DAY_MS)
review()
return 1
