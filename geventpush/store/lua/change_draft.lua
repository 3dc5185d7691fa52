#!lua
-- Uses: history drafts
-- Saves, rejects or deletes a draft, unless it has changed since the caller read it.
-- Given:   run, the draft's id; token; draft, for lib_drafts; max_open, the most open drafts of an app.
-- Returns: 'changed', to a replay too; 'moved'; or 'crowded'.
if redis.call('HGET', key.draft, 'token') == args.token then return 'changed' end
if draft_has_moved() then return 'moved' end
local is_new = args.draft.is_open and not redis.call('ZSCORE', key.drafts, args.run)
if is_new and redis.call('ZCOUNT', key.drafts, now, '+inf') >= args.max_open then return 'crowded' end
change_draft()
return 'changed'
