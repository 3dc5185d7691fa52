#!lua flags=allow-oom
-- Records since when retention has been waiting for the export, and so warning of it.
-- Given:   is_waiting, whether the sweep that has just ended kept anything for the export.
-- Returns: nothing.
if not args.is_waiting then
  redis.call('HDEL', key.export, 'waiting_since')
elseif redis.call('EXISTS', key.export) == 1 then
  redis.call('HSETNX', key.export, 'waiting_since', now)
end
