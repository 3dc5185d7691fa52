#!lua flags=allow-oom
-- Uses: state books gate
-- Says where a run's feed stands, and starts the run if it is due.
-- Given:   run, features.
-- Returns: {position, plan, cursor}, where position is the JSON of `feeds.FeedPosition`;
--          the name of a feature that the caller lacks; or nothing if there are no rows to read now.
local run = read_hash(key.run)
local function not_before(time)
  redis.call('ZADD', key.feeds, time, args.run)
  return false
end

if not run.state or run.fed then
  redis.call('ZREM', key.feeds, args.run)
  return false
end
local need = unmet_need(run)
-- The wait is random, so that the same daemon does not always come first.
if need then return not_before(now + math.random(1000)) or need end
-- A cancelled or expired run is still read to its end, so that every device gets an outcome.
local is_closing = now >= number(run.expires_at) or run.state == 'cancelled'
if not is_closing then
  -- Feeding goes on during a pause for a canary or for growth, since whoever decides whether to resume wants to know the total.
  if run.state == 'paused' and run.paused_by ~= 'canary' and run.paused_by ~= 'growth' then return not_before(run.expires_at) end
  if now < number(run.feed_at) then return not_before(run.feed_at) end
end
-- A cron campaign itself never starts. Its occurrences do.
if not run.cron_moment and transition('start', 'started_at', now, 'moved_at', now) then
  notice('run.started', {late_ms = math.max(now - run.due_at, 0)})
end
local position = {
  step = run.step,
  pages = number(run.pages),
  pending = number(run.pending),
  is_closing = is_closing,
  is_after_winner = run.winner and not run.canary_share,
  cron_moment = tonumber(run.cron_moment),
  queued_bytes = number(redis.call('HGET', key.meta, 'queued_bytes')),
  now_ms = now,
}
return {cjson.encode(position), run.plan or run.gated_plan, run.cursor or ''}
