#!lua flags=allow-oom
-- Removes a bounded batch of results, dead tokens, fingerprints and push ids that are past their retention.
-- Given:   retention_ms, dead_retention_ms; max_runs and max_devices, the limits for ended runs;
--          may_lose, whether what is past the export's limits may go without being exported.
-- Returns: {how many it removed; the oldest ended run if that should be swept; 1 if it can wait for the export no longer;
--          how many dead tokens it removed, and how many it kept past their retention, that are not exported}.
-- Each removal may copy a page of memory while the append-only file is rewritten, so the batch is small.
local BATCH = 250

local function remove_until(index, time, hash)
  local old = redis.call('ZRANGE', index, '-inf', time, 'BYSCORE', 'LIMIT', 0, BATCH)
  if #old > 0 then
    redis.call('ZREM', index, unpack(old))
    if hash then redis.call('HDEL', hash, unpack(old)) end
  end
  return #old
end

local max_wait, max_backlog, dead_exported = unpack(redis.call('HMGET', key.export, 'max_wait_ms', 'max_backlog', 'dead_ms'))
local function unexported_dead()
  return max_wait and redis.call('ZCOUNT', key.dead_since, number(dead_exported), now - args.dead_retention_ms) or 0
end
local dead_until, dead_before = now - args.dead_retention_ms, unexported_dead()
if dead_before > 0 then
  dead_until = math.max(number(dead_exported) - 1, args.may_lose and dead_until - max_wait or 0)
end

local removed = remove_until(key.results, now - args.retention_ms)
  + remove_until(key.urgent_results, now - args.retention_ms)
  + remove_until(key.dead_since, dead_until, key.dead)
  + remove_until(key.fingerprint_ends, now, key.fingerprints)
  + remove_until(key.push_ids, now)
  + remove_until(key.released_keys, now)
  + remove_until(key.opt_outs, now)

local oldest, ended_at = unpack(redis.call('ZRANGE', key.ended_runs, 0, 0, 'WITHSCORES'))
local runs = redis.call('ZCARD', key.ended_runs)
local function is_past(max_runs, max_devices, retention_ms)
  return oldest and (runs > max_runs or tonumber(ended_at) <= now - retention_ms
    or (runs > 1 and number(redis.call('HGET', key.meta, 'kept_devices')) > max_devices))
end
local is_due = is_past(args.max_runs, args.max_devices, args.retention_ms)
local is_overdue = args.may_lose
  and is_past(2 * args.max_runs, args.max_devices + number(max_backlog), args.retention_ms + number(max_wait))
local dead_after = unexported_dead()
return {removed, is_due and oldest or false, is_overdue and 1 or 0, dead_before - dead_after, dead_after}
