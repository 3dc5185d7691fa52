#!lua flags=allow-oom
-- Marks a user and their tokens as erased. It runs even when Redis is full.
-- Given:   no arguments.
-- Blobs:   the user's digest, the record of the erasure, and the packed digests of their tokens.
-- Returns: 1.
redis.call('HSET', key.erased, ARGV[2], ARGV[3])
in_batches(ARGV[4], function(tokens)
  for _, token in ipairs(tokens) do redis.call('HSETNX', key.erased, token, '') end
end)
return 1
