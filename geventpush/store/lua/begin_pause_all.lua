#!lua flags=allow-oom
-- Sets the app's flag that every campaign is paused, even while Redis is full.
-- Given:   who; feature, which every daemon must have while the flag is set.
-- Returns: nothing.
redis.call('SADD', key.needs, args.feature)
redis.call('HSETNX', key.paused_all, 'who', args.who)
redis.call('HSETNX', key.paused_all, 'since', now)
