#!lua flags=no-writes
-- Given:   most.
-- Returns: the facts that each live daemon has published, as JSON.
local names = redis.call('ZRANGE', key.daemons, '(' .. now, '+inf', 'BYSCORE', 'LIMIT', 0, args.most)
return #names > 0 and redis.call('HMGET', key.daemon_facts, unpack(names)) or {}
