#!lua flags=no-writes
-- Looks tokens up among those that the run has seen, and among the app's dead ones.
-- Given:   run.
-- Blobs:   the tokens' digests, packed.
-- Returns: {positions seen, positions dead}, from 0; or nothing while the run has digests for file_digests.lua.
if redis.call('EXISTS', key.unfiled) == 1 then return false end
local digests, seen, dead = next_blob(), {}, {}
local any_seen, any_dead = redis.call('EXISTS', key.seen) == 1, redis.call('EXISTS', key.dead_since) == 1
in_batches(digests, function(batch, first)
  if any_seen then
    for i, found in ipairs(redis.call('SMISMEMBER', key.seen, unpack(batch))) do
      if found == 1 then seen[#seen + 1] = first + i - 1 end
    end
  end
  if any_dead then
    for i, since in ipairs(redis.call('ZMSCORE', key.dead_since, unpack(batch))) do
      if since then dead[#dead + 1] = first + i - 1 end
    end
  end
end)
return {seen, dead}
