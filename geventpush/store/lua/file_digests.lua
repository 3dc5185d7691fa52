#!lua flags=allow-oom
-- Moves one piece of the last page's digests into the run's set of seen tokens.
-- A whole page would block the server too long, most of all while it rewrites its append-only file.
-- Given:   run.
-- Returns: how many pieces are left.
in_batches(redis.call('LPOP', key.unfiled) or '', function(batch) redis.call('SADD', key.seen, unpack(batch)) end)
return redis.call('LLEN', key.unfiled)
