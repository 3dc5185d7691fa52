#!lua flags=allow-oom
-- Moves a batch from push_list to the intake, unless one is still there, and returns that batch:
-- {step, now, entries}, or nothing. Any daemon may then commit it, so none is lost with a daemon.
-- If push_list is no list, returns its type.
if redis.call('EXISTS', key.intake) == 0 then
  local kind = redis.call('TYPE', key.push_list).ok
  if kind ~= 'list' then return kind ~= 'none' and kind end
  local bytes = 0
  for _ = 1, args.most do
    local entry = bytes < args.entry_bytes and redis.call('LPOP', key.push_list)
    if not entry then break end
    -- One byte over the limit is enough to get it rejected.
    redis.call('RPUSH', key.intake, #entry > args.entry_bytes and string.sub(entry, 1, args.entry_bytes + 1) or entry)
    bytes = bytes + #entry
  end
  redis.call('HSET', key.meta, 'intake_step', args.token)
end
return {redis.call('HGET', key.meta, 'intake_step'), now, redis.call('LRANGE', key.intake, 0, -1)}
