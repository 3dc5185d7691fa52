#!lua flags=allow-oom
-- Moves a batch from push_list to the intake, unless one is still there. Any daemon may commit
-- that batch, so no push is lost when a daemon dies.
-- Given:   token; most, in entries; entry_bytes, the limit of an entry and roughly of the batch.
-- Returns: {step, now, entries}; nothing if no push waits; or push_list's type if it is not a list.
if redis.call('EXISTS', key.intake) == 0 then
  local kind = redis.call('TYPE', key.push_list).ok
  if kind ~= 'list' then return kind ~= 'none' and kind end
  local bytes = 0
  for _ = 1, args.most do
    local entry = bytes < args.entry_bytes and redis.call('LPOP', key.push_list)
    if not entry then break end
    -- An entry that is too long is cut to one byte over the limit, which is enough to get it rejected.
    redis.call('RPUSH', key.intake, #entry > args.entry_bytes and string.sub(entry, 1, args.entry_bytes + 1) or entry)
    bytes = bytes + #entry
  end
  redis.call('HSET', key.meta, 'intake_step', args.token)
  -- This count gives each entry a number that does not change as the list moves up.
  redis.call('HINCRBY', key.meta, 'taken_entries', redis.call('LLEN', key.intake))
end
return {redis.call('HGET', key.meta, 'intake_step'), now, redis.call('LRANGE', key.intake, 0, -1)}
