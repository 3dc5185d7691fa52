#!lua flags=allow-oom
-- Uses: books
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

if redis.call('HINCRBY', key.jobs, lease.job .. '.left', -lease.count) <= 0 then
  redis.call('HINCRBY', key.meta, 'queued_bytes', 0 - redis.call('HSTRLEN', key.jobs, lease.job))
  redis.call('HDEL', key.jobs, lease.job, lease.job .. '.left')
end
add_pending(provider, -lease.count)
record(args.outcomes, args.reasons)
for _, job in ipairs(args.requeues) do enqueue(key.lane, provider, job.count, now + job.delay_ms, lease.ends) end
if lease.is_canary then
  add_to('canary_out', -lease.count)
  add_to('canary_used', args.sent)
  for other in string.gmatch(redis.call('HGET', key.run, 'providers'), '[^,]+') do
    redis.call('ZADD', key.lanes, 'XX', now, lane_name(other))
  end
end
if args.retired > 0 then
  local first, since, score = #ARGV - 2 * args.retired + 1, {}, string.format('%d', now)
  for at = first, #ARGV, 2 do
    since[at - first + 1], since[at - first + 2] = score, ARGV[at]
  end
  redis.call('HSET', key.dead, unpack(ARGV, first))
  redis.call('ZADD', key.dead_since, unpack(since))
end
redis.call('ZADD', key.results, now, member)
redis.call('ZREMRANGEBYRANK', key.results, 0, -MAX_RESULTS - 1)

local run = read_hash(key.run)
pass_on(args.report)
mark_timeline(run, args.outcomes)
local function lane(field) return provider .. '.' .. field end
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
if lease.proving then redis.call('ZADD', key.lanes, 'XX', now, lane_name(provider)) end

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
