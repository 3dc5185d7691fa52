#!lua
-- Uses: books
-- Uses: pages
-- Commits a page of the audience whole, if the feed is still at args.step.
-- Blobs: cursor, new digests, then those of enter_rows.
-- Returns 1, to a replay too, or 0 if another feeder came first.
local step, due_at, expires_after = unpack(redis.call('HMGET', key.run, 'step', 'due_at', 'expires_after'))
if step ~= args.step then return step == args.next_step and 1 or 0 end

redis.call('HSET', key.run, 'step', args.next_step, 'cursor', next_blob())
redis.call('HDEL', key.run, 'feed_trouble')
local digests = next_blob()
if args.is_last then
  redis.call('HSET', key.run, 'fed', 1)
  redis.call('UNLINK', key.seen, key.unfiled, key.staged)
  redis.call('ZREM', key.feeds, args.run)
else
  for at = 1, #digests, args.piece_bytes do
    redis.call('RPUSH', key.unfiled, string.sub(digests, at, at + args.piece_bytes - 1))
  end
  if args.staged_page then redis.call('HDEL', key.staged, args.staged_page) end
end
if args.fallback_zone > 0 then add_to('fallback_zone', args.fallback_zone) end
-- A wave is due at its own time and not the page's, so that first tries go before retries.
enter_rows(tonumber(due_at), tonumber(expires_after))
review()
return 1
