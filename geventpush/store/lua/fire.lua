#!lua
-- Uses: state books review history runs
-- Creates args.run as one occurrence of a cron campaign, and moves the campaign on to its next occurrence.
-- Given:   run, token, fields and needs, for lib_runs;
--          campaign, its name; step, where the caller found its feed; following, its fields for the next occurrence.
--          more_keys: the campaign's hash.
-- Blobs:   the plan.
-- Returns: 1, to a replay too; or 0 if another daemon, an edit or a pause came first.
local campaign = more_keys[1]
local step, state, revision = unpack(redis.call('HMGET', campaign, 'step', 'state', 'revision'))
if step == args.token then return 1 end
if step ~= args.step or state ~= 'scheduled' or tonumber(revision) ~= args.fields.revision then return 0 end

create_run()
local erased_parts = redis.call('HGET', campaign, 'erased_parts')
if erased_parts then run_set('erased_parts', erased_parts) end
redis.call('HSET', campaign, 'step', args.token, 'last_run', args.run)
for field, value in pairs(args.following) do redis.call('HSET', campaign, field, value) end
redis.call('ZADD', key.feeds, args.following.feed_at, args.campaign)
return 1
