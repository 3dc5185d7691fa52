#!lua flags=no-writes
-- Finds the push that waits under a key.
-- Given:   digest.
-- Returns: the push; or else 1 if the key's last push has been released, and 0 if not.
local id = redis.call('HGET', key.waiting_keys, args.digest)
if id then return redis.call('HGET', key.waiting, id) end
return number(redis.call('ZSCORE', key.released_keys, args.digest)) > now and 1 or 0
