#!lua
-- Uses: state books review history drafts runs
-- Creates a run with its uploaded pages, unless its id is taken.
-- Given:   run, token, fields, needs and history, for lib_runs; format, fingerprint, max_open;
--          draft, for lib_drafts, if this approves one;
--          not_after, the latest time to accept it, if there is one. more_keys: the upload.
-- Blobs:   the plan.
-- Returns: 'created', to a replay too; 'same' or 'different' if the id is taken, by its content;
--          'past', 'crowded' (too many open runs), 'incomplete' (pages are missing), or 'moved' (the draft has changed).
local upload = more_keys[1]
local function refuse(why)
  redis.call('UNLINK', upload)
  return why
end

local known = redis.call('HGET', key.fingerprints, args.run)
if known then
  if run_get('submission') == args.token then return 'created' end
  return refuse(string.find(known, args.fingerprint, 1, true) and 'same' or 'different')
end
if draft_has_moved() then return refuse('moved') end
if args.not_after and now > args.not_after then return refuse('past') end
if redis.call('ZCARD', key.open_runs) >= args.max_open then return refuse('crowded') end
if redis.call('HLEN', upload) ~= args.fields.pages then return refuse('incomplete') end

if args.fields.pages > 0 then
  redis.call('RENAME', upload, key.staged)
  redis.call('PERSIST', key.staged)
end
redis.call('HSETNX', key.meta, 'format', args.format)
redis.call('HSET', key.fingerprints, args.run, args.fingerprint)
change_draft()
create_run()
return 'created'
