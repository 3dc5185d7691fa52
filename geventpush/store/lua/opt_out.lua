#!lua flags=allow-oom
-- Records opt-outs. It runs even when Redis is full, since consent cannot wait.
-- Given:   category, which is '' for all; ends, a time or '+inf'.
-- Blobs:   up to 1,000 user digests.
-- Returns: 1.
in_batches(next_blob(), function(users)
  local members, ends = {}, type(args.ends) == 'number' and string.format('%d', args.ends) or args.ends
  for i, user in ipairs(users) do members[2 * i - 1], members[2 * i] = ends, user .. args.category end
  redis.call('ZADD', key.opt_outs, unpack(members))
end)
redis.call('HINCRBY', key.meta, 'opt_outs_version', 1)
-- Look-ups pass over a category that nobody has ever opted out of.
redis.call('HSET', key.meta, args.category .. '.has_opt_outs', 1)
return 1
