#!lua flags=allow-oom
-- Sets the app's flag that every campaign is paused, even while Redis is full.
-- Given:   who; feature, which every daemon must have while the flag is set; urgent, whether urgent pushes wait too.
-- Returns: nothing.
redis.call('SADD', key.needs, args.feature)
redis.call('HSETNX', key.paused_all, 'who', args.who)
redis.call('HSETNX', key.paused_all, 'since', now)
if args.urgent then redis.call('HSET', key.paused_all, 'urgent', 1) end
