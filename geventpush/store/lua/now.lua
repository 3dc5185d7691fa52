#!lua flags=no-writes
-- Given:   nothing.
-- Returns: the time on the server that holds the app. Leases and schedules go by that clock.
return now
