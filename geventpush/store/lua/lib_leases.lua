-- What claim, settle and rescue share. A lease's record is the JSON of `Lease` in model/slices.py.
--
-- The libraries of proving, the canary, growth, back-off and pacing come after this one. Each has a `..._wait`
-- function for claim.lua, which returns the time before which the lane is not worth another try, or
-- nothing if the slice may go. It may also cut the slice.
local SOON, DAY_MS = now + 250, 86400000

local function is_leased(token) return token and redis.call('HEXISTS', key.leases, token) == 1 end

local function cut_slice(lease, most) lease.count = math.min(lease.count, most) end

-- Removes the lease args.token. Returns its record, or nothing if there is no such lease.
local function end_lease()
  local record = redis.call('HGET', key.leases, args.token)
  if not record then return end
  redis.call('HDEL', key.leases, args.token)
  redis.call('ZREM', key.lease_ends, args.token)
  return cjson.decode(record)
end

-- The run's flag that the lease's wave has begun. A wave's devices all expire together, so that time names it.
local function wave_began(lease) return string.format('began:%d', lease.ends) end
