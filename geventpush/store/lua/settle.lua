#!lua flags=allow-oom
-- Uses: state books review dead tickets leases proving canary growth quota backoff pacing reports timeline
-- Ends a lease. Records its outcomes and queues its retries, in one step.
-- Given:   run, provider, token;
--          outcomes and reasons, counted; requeues, each with its count and delay_ms;
--          keeps_place, whether a requeue without a delay returns to the front of the lane;
--          requested and reached, how many devices made a request, and how many of them use up a canary;
--          trouble, the commonest reason; ends_unsent, whether every device ended or was deferred without a request;
--          retired, the number of dead tokens; report, for lib_reports; tickets, for lib_tickets, if there are any;
--          and moved, lane_counts, opens_lane, hold, waits_for, deferred_until, rest,
--          quota_wait, backoff and provider_answered, as in `Settlement`.
-- Blobs:   the member for `results`, the ledger entry, each requeue's job, any tickets, then a digest and a record for each dead token.
-- Returns: 1, to a replay too; or 0, having written nothing, if the lease was taken back.
local MAX_RESULTS, NEXT_TRY_MS = 100000, 2000

local member, lease = next_blob(), end_lease()
if not lease then return redis.call('ZSCORE', key.results, member) and 1 or 0 end

local left_in_job = redis.call('HINCRBY', key.jobs, lease.job .. '.left', -lease.count)
if left_in_job <= 0 then
  redis.call('HINCRBY', key.meta, 'queued_bytes', 0 - redis.call('HSTRLEN', key.jobs, lease.job))
  redis.call('HDEL', key.jobs, lease.job, lease.job .. '.left')
end
add_pending(args.provider, -lease.count)
record_endings()
local longest_delay = 0
for _, job in ipairs(args.requeues) do
  local due = args.keeps_place and job.delay_ms == 0 and lease.due - 1 or now + job.delay_ms
  enqueue(key.lane, args.provider, job.count, due, lease.ends, lease.is_screening and lease.crashes)
  longest_delay = math.max(longest_delay, job.delay_ms)
end
if lease.is_canary then end_canary_slice(lease, args.reached, args.trouble) end
end_limited_slice(lease)

local run, unrequested = read_hash(key.run), lease.drain and 0 or lease.count - args.requested
if unrequested > 0 then refund(lease, unrequested) end
if lease.is_canary or lease.proving or unrequested > 0 then wake_lanes(run) end
-- A rate or a probe may cut a job into single devices, which is slow if none needs a request. So once a
-- slice has ended without one, the lane's jobs are leased whole and screened, until one has a device to send.
if args.ends_unsent and (left_in_job > 0 or lease.is_screening) then
  run_set(lane('screens'), 1)
elseif lease.is_screening then
  run_del(lane('screens'))
  if not args.rest then note_if_outgrown(run) end
end

if args.tickets then keep_tickets(args.token, args.tickets) end
retire_tokens(args.retired)

-- Another program may have given this public key another type, and the run must go on all the same.
local is_in_results = type(redis.pcall('ZADD', key.results, now, member)) == 'number'
-- Urgent slices are many and small, so they have a limit of their own and push no campaign's out.
if is_in_results and run.is_urgent then
  redis.call('ZADD', key.urgent_results, now, member)
  if redis.call('ZCARD', key.urgent_results) > MAX_RESULTS then
    redis.call('ZREM', key.results, redis.call('ZPOPMIN', key.urgent_results)[1])
  end
elseif is_in_results then
  redis.call('ZREMRANGEBYRANK', key.results, 0, -MAX_RESULTS - redis.call('ZCARD', key.urgent_results) - 1)
end

store_report(args.report)
mark_timeline(run, args.outcomes)
if args.moved then
  note_move('moved_at', now, run)
  note_move(lane('moved_at'), now, run)
end
if args.waits_for then run_set(lane('waits_for'), args.waits_for, lane('waits_until'), now + longest_delay + NEXT_TRY_MS) end
if args.deferred_until then
  note_move('deferred_until', math.min(args.deferred_until, lease.ends), run)
  -- The wave was on time, even if it was only screened. Its grace must not end the devices that wait.
  if run.grace then run_set(wave_began(lease), 1) end
end
if args.rest then run_set('rests_until', now + args.rest.delay_ms, 'rests_for', args.rest.subject, 'rest_reason', args.rest.reason) end
record_proving(run, lease)
record_quota()
if run.canary_share then note_quota_in_canary(run) end
record_backoff(lease)
review(run)
return 1
