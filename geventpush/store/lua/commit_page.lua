#!lua
-- Uses: state books review pages canary
-- Commits a page of the audience and the cursor after it, in one step, if the feed is still at args.step.
-- Given:   run, step, next_step, is_last; staged_page, the number of the uploaded page that this uses up, if any;
--          fallback_zone, how many rows had no valid zone; piece_bytes and large_set; and what lib_pages takes, such as jobs.
-- Blobs:   the cursor, the page's new digests, then those of lib_pages.
-- Returns: 1, to a replay too; or 0 if another feeder came first.
local step, due_at, expires_after = run_get('step', 'due_at', 'expires_after')
if step ~= args.step then return step == args.next_step and 1 or 0 end

run_set('step', args.next_step, 'cursor', next_blob())
run_del('feed_trouble')
local digests = next_blob()
if args.is_last then
  run_set('fed', 1)
  redis.call('UNLINK', key.seen, key.unfiled, key.staged)
  redis.call('ZREM', key.feeds, args.run)
else
  -- When a large set has just doubled its table, each new member costs a page fault, so its pieces are smaller.
  local piece_bytes = args.piece_bytes / 2 ^ math.min(2, math.floor(redis.call('SCARD', key.seen) / args.large_set))
  for at = 1, #digests, piece_bytes do
    redis.call('RPUSH', key.unfiled, string.sub(digests, at, at + piece_bytes - 1))
  end
  if args.staged_page then redis.call('HDEL', key.staged, args.staged_page) end
end
if args.fallback_zone > 0 then run_add('fallback_zone', args.fallback_zone) end
-- Jobs are due at their run's or wave's time, and not at the time of this page, so that first tries go before retries.
enter_rows(tonumber(due_at), tonumber(expires_after))
for _, job in ipairs(args.jobs) do
  if not job.awaits then note_next_due(more_keys[job.lane], job.provider) end
end
-- The test was taken for sent while the queue was full, and now goes on.
if redis.call('ZREM', key.winners_due, args.run) == 1 then run_del('winner_due_at', 'winner_wait_ends') end
review()
return 1
