#!lua flags=no-writes
-- The members of the sorted set more_keys[1] whose time has come, by Redis's clock.
return redis.call('ZRANGE', more_keys[1], '(-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)
