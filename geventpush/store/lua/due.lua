#!lua flags=no-writes
-- Given:   most. more_keys: a sorted set whose scores are times.
-- Returns: its members whose time has come, oldest first. The fence of store/gate.py, at -inf, is left out.
return redis.call('ZRANGE', more_keys[1], '(-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)
