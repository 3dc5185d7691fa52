#!lua flags=allow-oom
-- Looks at the next thousand users of a category, and drops those whose charges have all aged out.
-- Given:   category; longest, its longest window; and as more_keys[1], its charges.
-- Returns: 1 if the pass goes on, or nothing once it has come round.
local CHARGE_BYTES, field = 12, args.category .. '.charges_cursor'
local cursor, found = unpack(redis.call('HSCAN', more_keys[1], redis.call('HGET', key.meta, field) or 0, 'COUNT', 1000))
local aged = {}
for at = 1, #found, 2 do
  local newest = struct.unpack('>I6', found[at + 1], #found[at + 1] - CHARGE_BYTES + 1)
  if now - newest >= args.longest then aged[#aged + 1] = found[at] end
end
if #aged > 0 then redis.call('HDEL', more_keys[1], unpack(aged)) end
if cursor == '0' then
  redis.call('HDEL', key.meta, field)
  return false
end
redis.call('HSET', key.meta, field, cursor)
return 1
