#!lua flags=allow-oom
-- Uses: state books review
-- Changes pieces of a run's plan for an erasure: now if the run has ended, and otherwise as it ends.
-- Given:   run; parts, the new `erased_parts`; old_parts, that field as the caller read it, if it was there.
-- Returns: 1, to a replay too; or 0 if another erasure came first.
local state, ended_at, parts = run_get('state', 'ended_at', 'erased_parts')
if not state or parts == args.parts then return 1 end
if parts ~= (args.old_parts or false) then return 0 end
run_set('erased_parts', args.parts)
if ended_at then erase_from_plan() end
return 1
