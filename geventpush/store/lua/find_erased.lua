#!lua flags=no-writes
-- Looks for erased users and their tokens.
-- Given:   a blob of packed digests.
-- Returns: the positions of those that are marked.
local found = {}
in_batches(next_blob(), function(digests, first)
  for i, mark in ipairs(redis.call('HMGET', key.erased, unpack(digests))) do
    if mark then found[#found + 1] = first + i - 1 end
  end
end)
return found
