#!lua flags=allow-oom
-- Uses: waiting push_ids
-- Cancels the push that waits under a key.
-- Given:   digest; was_listed, whether the caller has just dropped such a push from push_list; ids, the dropped
--          pushes' own ids. more_keys: a marker that keeps the answer for a replay.
-- Returns: 'cancelled', 'too_late' or 'not_found'.
local answer = redis.call('GET', more_keys[1])
if answer then return answer end
if not (remove_by_keys({args.digest}) or args.was_listed) then
  return number(redis.call('ZSCORE', key.released_keys, args.digest)) > now and 'too_late' or 'not_found'
end
use_ids(args.ids)
redis.call('ZREM', key.released_keys, args.digest)
redis.call('SET', more_keys[1], 'cancelled', 'EX', 90)
return 'cancelled'
