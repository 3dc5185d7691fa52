#!lua
-- Stores a draft's count, or its progress. One daemon at a time counts a draft, under a lease.
-- Given:   run, the draft's id; revision; token; lease_ms, which is 0 with the finished count;
--          is_first, whether the caller is starting to count; seen_by, to note only that this person saw the count.
-- Blobs:   the count.
-- Returns: 1, or 0 if the draft has changed or another daemon is counting it.
local record, revision, counter, ends = unpack(redis.call('HMGET', key.draft, 'record', 'revision', 'counter', 'counter_ends'))
if not record or record == '' or tonumber(revision) ~= args.revision then return 0 end
if args.seen_by then
  redis.call('HSET', key.draft, 'seen.' .. args.seen_by, next_blob())
  return 1
end
if counter ~= args.token and not (args.is_first and number(ends) <= now) then return 0 end
redis.call('HSET', key.draft, 'count', next_blob(), 'counter', args.token, 'counter_ends', now + args.lease_ms)
return 1
