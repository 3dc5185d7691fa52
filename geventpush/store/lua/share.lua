#!lua flags=allow-oom
-- Lets all daemons use one signed credential: stores a fresh one, unless another daemon has replaced the stale one.
-- Given:   fresh; stale, if the caller had one. more_keys: the credential's key.
-- Returns: the credential that is stored now.
local stored = redis.call('GET', more_keys[1])
if stored and stored ~= args.stale then return stored end
redis.call('SET', more_keys[1], args.fresh, 'EX', 3600)
return args.fresh
