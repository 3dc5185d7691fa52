#!lua
-- Logs and counts each event that is the first of its kind for its device, unless the device's user is erased.
-- Given:   run; kinds, the names of the kinds by their code; record_bytes and page_bytes, as events.py has them.
-- Blobs:   the events' records. Each starts with its device's digest, and the code of its kind.
-- Returns: the code of each event that was new. A replay gets none, and a run that has been swept gets nil.
local DIGEST_BYTES, BUCKET_BYTES = 8, 2
if not run_get('state') then return false end

local records, fresh, codes, counts = next_blob(), {}, {}, {}
local has_erased = redis.call('EXISTS', key.erased) == 1
for at = 1, #records, args.record_bytes do
  local identity = string.sub(records, at, at + DIGEST_BYTES)
  local bucket = string.sub(identity, 1, BUCKET_BYTES)
  local known = redis.call('HGET', key.events_seen, bucket) or ''
  local is_erased = has_erased and redis.call('HEXISTS', key.erased, string.sub(identity, 1, DIGEST_BYTES)) == 1
  if not (is_erased or string.find(known, identity, 1, true)) then
    redis.call('HSET', key.events_seen, bucket, known .. identity)
    local code = string.byte(identity, -1)
    fresh[#fresh + 1], codes[#codes + 1] = string.sub(records, at, at + args.record_bytes - 1), code
    counts[code] = (counts[code] or 0) + 1
  end
end
if #fresh == 0 then return {} end

-- Only the last page may be short, so an event's number tells its page.
local unpaged = (redis.call('RPOP', key.events) or '') .. table.concat(fresh)
for at = 1, #unpaged, args.page_bytes do
  redis.call('RPUSH', key.events, string.sub(unpaged, at, at + args.page_bytes - 1))
end
for code, count in pairs(counts) do run_add(args.kinds[code + 1], count) end
redis.call('ZINCRBY', key.runs_with_events, #fresh, args.run)
return codes
