#!lua flags=allow-oom
-- Uses: state books pages urgent waiting
-- Turns waiting pushes into jobs of the urgent run, if every one of them still waits. So each goes once, and a
-- cancelled one never.
-- Given:   run; pushes, each an id and a digest; key_life_ms and max_keys, for remembering their keys; rejected and
--          retention_ms, for lib_urgent; and rows, jobs and the rest that lib_pages takes.
-- Blobs:   those of lib_pages, then the rejections.
-- Returns: the ids that no longer wait. If there are any, as in a replay, nothing was done.
local gone = {}
for _, push in ipairs(args.pushes) do
  if redis.call('HEXISTS', key.waiting, push[1]) == 0 then gone[#gone + 1] = push[1] end
end
if #gone > 0 then return gone end

for _, push in ipairs(args.pushes) do
  local id, digest = push[1], push[2]
  remove_waiting(id, digest)
  if digest then redis.call('ZADD', key.released_keys, now + args.key_life_ms, digest) end
end
count_waiting_bytes()
redis.call('ZREMRANGEBYRANK', key.released_keys, 0, -args.max_keys - 1)
redis.call('PEXPIRE', key.released_keys, args.key_life_ms)
enter_urgent_rows()
set_rejections_aside()
return gone
