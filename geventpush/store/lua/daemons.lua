#!lua flags=no-writes
-- What each live daemon says of itself.
local names = redis.call('ZRANGE', key.daemons, '(' .. now, '+inf', 'BYSCORE', 'LIMIT', 0, args.most)
return #names > 0 and redis.call('HMGET', key.daemon_facts, unpack(names)) or {}
