#!lua flags=allow-oom
-- Uses: state books pages urgent waiting
-- Turns waiting pushes into jobs of the urgent run, if every one of them still waits. So each goes once, and a
-- cancelled one never.
-- Given:   run; ids; digests, of their keys; key_life_ms and max_keys, for remembering those; rejected and
--          retention_ms, for lib_urgent; and rows, jobs and the rest that lib_pages takes.
-- Blobs:   those of lib_pages, then the rejections.
-- Returns: the ids that no longer wait. If there are any, as in a replay, nothing was done.
local gone = {}
for _, id in ipairs(args.ids) do
  if redis.call('HEXISTS', key.waiting, id) == 0 then append(gone, id) end
end
if #gone > 0 then return gone end

remove_waiting(args.ids, args.digests)
if #args.digests > 0 then
  local released, forgotten_at = {}, string.format('%d', now + args.key_life_ms)
  for _, digest in ipairs(args.digests) do append(released, forgotten_at, digest) end
  call_with('ZADD', key.released_keys, released)
  redis.call('ZREMRANGEBYRANK', key.released_keys, 0, -args.max_keys - 1)
  redis.call('PEXPIRE', key.released_keys, args.key_life_ms)
end
enter_urgent_rows()
set_rejections_aside()
return gone
