#!lua flags=no-writes
-- The time on the server that holds the app, which is the one that counts.
return now
