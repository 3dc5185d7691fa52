-- Records the last `count` pairs of blobs, each a digest and its packed DeadToken, as retired now.
local function retire_tokens(count)
  if count == 0 then return end
  local first, since, score = #ARGV - 2 * count + 1, {}, string.format('%d', now)
  for at = first, #ARGV, 2 do
    since[at - first + 1], since[at - first + 2] = score, ARGV[at]
  end
  redis.call('HSET', key.dead, unpack(ARGV, first))
  redis.call('ZADD', key.dead_since, unpack(since))
end
