#!lua flags=allow-oom
-- Keeps the counts of an ended run's users, unless the run has been swept.
-- Given:   run, users, accepted_users.
-- Returns: 1, or 0 if the run is gone.
if not run_get('ended_at') then return 0 end
run_set('users', args.users, 'accepted_users', args.accepted_users)
return 1
