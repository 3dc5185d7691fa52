#!lua flags=allow-oom
-- Removes a bounded batch of results, dead tokens, fingerprints and push ids that are past their retention.
-- Given:   retention_ms, dead_retention_ms; max_runs and max_devices, the limits for ended runs.
-- Returns: {how many it removed, the oldest ended run if that should be swept}.
local BATCH = 1000

local function remove_until(index, time, hash)
  local old = redis.call('ZRANGE', index, '-inf', time, 'BYSCORE', 'LIMIT', 0, BATCH)
  if #old > 0 then
    redis.call('ZREM', index, unpack(old))
    if hash then redis.call('HDEL', hash, unpack(old)) end
  end
  return #old
end

local removed = remove_until(key.results, now - args.retention_ms)
  + remove_until(key.urgent_results, now - args.retention_ms)
  + remove_until(key.dead_since, now - args.dead_retention_ms, key.dead)
  + remove_until(key.fingerprint_ends, now, key.fingerprints)
  + remove_until(key.push_ids, now)
  + remove_until(key.released_keys, now)
  + remove_until(key.opt_outs, now)

local oldest, ended_at = unpack(redis.call('ZRANGE', key.ended_runs, 0, 0, 'WITHSCORES'))
local runs = redis.call('ZCARD', key.ended_runs)
local too_many = runs > args.max_runs
  or (runs > 1 and number(redis.call('HGET', key.meta, 'kept_devices')) > args.max_devices)
local is_due = oldest and (too_many or tonumber(ended_at) <= now - args.retention_ms)
return {removed, is_due and oldest or false}
