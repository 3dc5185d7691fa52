#!lua
-- Adds the blob as a page of the upload more_keys[1], which expires unless its campaign is committed.
redis.call('HSET', more_keys[1], args.number, next_blob())
return redis.call('EXPIRE', more_keys[1], args.life_s)
