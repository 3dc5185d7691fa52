#!lua flags=allow-oom
-- Moves one piece of the last page's digests into the run's set. Returns how many pieces are left.
-- A whole page's would hold the server too long, most of all while it rewrites its file.
in_batches(redis.call('LPOP', key.unfiled) or '', function(batch) redis.call('SADD', key.seen, unpack(batch)) end)
return redis.call('LLEN', key.unfiled)
