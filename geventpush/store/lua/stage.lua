#!lua
-- Adds a page to an upload, which expires unless its campaign is submitted.
-- Given:   number, life_s. more_keys: the upload.
-- Blobs:   the page.
-- Returns: 1.
redis.call('HSET', more_keys[1], args.number, next_blob())
return redis.call('EXPIRE', more_keys[1], args.life_s)
