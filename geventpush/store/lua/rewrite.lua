#!lua flags=allow-oom
-- Replaces one stored value for an erasure, if it is still the one that the caller read.
-- Given:   run; place, one of the functions below; at, the value's number or field; sha, the SHA-1 of the old value.
-- Blobs:   the new value.
-- Returns: the value that is there instead, for the caller to try again with; or else nothing.
local new, places = next_blob(), {}

local function swap(read, write, name, at)
  local stored = redis.call(read, name, at)
  if not stored or redis.sha1hex(stored) ~= args.sha then return stored end
  redis.call(write, name, at, new)
  return false, #new - #stored
end

function places.ledger()
  local index = args.at - number(run_get('trimmed'))
  return index >= 0 and swap('LINDEX', 'LSET', key.ledger, index)
end

function places.staged() return swap('HGET', 'HSET', key.staged, args.at) end

function places.jobs()
  local other, growth = swap('HGET', 'HSET', key.jobs, args.at)
  if growth then redis.call('HINCRBY', key.meta, 'queued_bytes', growth) end
  return other
end

return places[args.place]() or false
