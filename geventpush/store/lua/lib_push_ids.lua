-- Remembers the pushes' own ids for 24 hours, in which a push with the same id is dropped.
local function use_ids(ids)
  local ID_LIFE_MS, MAX_IDS = 86400000, 10000000
  if #ids == 0 then return end
  for _, id in ipairs(ids) do redis.call('ZADD', key.push_ids, now + ID_LIFE_MS, id) end
  redis.call('ZREMRANGEBYRANK', key.push_ids, 0, -MAX_IDS - 1)
  redis.call('PEXPIRE', key.push_ids, ID_LIFE_MS)
end
