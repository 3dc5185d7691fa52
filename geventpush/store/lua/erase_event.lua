#!lua flags=allow-oom
-- Blanks the device of one logged event, and forgets that the device had it. The event's number and count stay.
-- Given:   run; page and offset, the record's place in the log.
-- Blobs:   the start of the record, which is its device's digest and the code of its kind.
-- Returns: 1, or 0 if the record is blank already or its run has been swept.
local DIGEST_BYTES, BUCKET_BYTES = 8, 2
local identity, page = next_blob(), redis.call('LINDEX', key.events, args.page) or ''
if string.sub(page, args.offset + 1, args.offset + #identity) ~= identity then return 0 end
local before, after = string.sub(page, 1, args.offset), string.sub(page, args.offset + DIGEST_BYTES + 1)
redis.call('LSET', key.events, args.page, before .. string.rep('\0', DIGEST_BYTES) .. after)

local bucket = string.sub(identity, 1, BUCKET_BYTES)
local known = redis.call('HGET', key.events_seen, bucket)
local first, last = string.find(known, identity, 1, true)
if #known == #identity then
  redis.call('HDEL', key.events_seen, bucket)
else
  redis.call('HSET', key.events_seen, bucket, string.sub(known, 1, first - 1) .. string.sub(known, last + 1))
end
return 1
