#!lua flags=no-writes
-- Finds which apps have work. The keys belong to many apps, so a Cluster refuses this script.
-- Given:   more_keys.
-- Returns: the positions, from 0, of the keys that are a sorted set with a due member, or exist with another type.
local AT_ONCE, found = 16, {}
local function any_exists(first, last) return redis.call('EXISTS', unpack(more_keys, first, last)) > 0 end

if not any_exists(1, #more_keys) then return found end
for first = 1, #more_keys, AT_ONCE do
  local last = math.min(first + AT_ONCE - 1, #more_keys)
  for at = first, any_exists(first, last) and last or 0 do
    local kind = redis.call('TYPE', more_keys[at]).ok
    if kind == 'zset' and redis.call('ZCOUNT', more_keys[at], '(-inf', now) == 0 then kind = 'none' end
    if kind ~= 'none' then found[#found + 1] = at - 1 end
  end
end
return found
