#!lua flags=allow-oom
-- Uses: waiting
-- Removes a waiting push and, in the same step, stores any that takes its place.
-- Given:   id, the old push's; digests, with that of any key; added, for lib_waiting.
-- Blobs:   the new push, if there is one.
-- Returns: 1; or 0 if the old push no longer waits, as in a replay.
if redis.call('HEXISTS', key.waiting, args.id) == 0 then return 0 end
remove_waiting({args.id}, args.digests)
add_waiting(args.added)
return 1
