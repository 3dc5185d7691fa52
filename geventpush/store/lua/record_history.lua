#!lua
-- Uses: history
-- Records in a campaign's history an action that changes nothing else.
-- Given:   run, the campaign's id; token; history, the entry.
-- Returns: nothing.
if redis.call('HGET', key.history, 'token') == args.token then return end
redis.call('HSET', key.history, 'token', args.token)
record_history(args.history)
