#!lua flags=allow-oom
-- Uses: waiting
-- Returns waiting pushes that are due, and hides them from other daemons for a moment. They stay stored, so
-- nothing is lost with the caller or with this reply.
-- Given:   kinds, the numbers of the wanted kinds of Recipients, each with the most pushes to take;
--          most_bytes, roughly, for each kind; lease_ms.
-- Returns: {now, then a list of pushes for each of those kinds}; or nothing if no push waits, or if urgent pushes are paused.
if redis.call('EXISTS', key.waiting) == 0 or redis.call('HEXISTS', key.paused_all, 'urgent') == 1 then return false end

-- Returns a time by which every entry that had come to push_list has been applied. A push with a key is not taken
-- ahead of that time, since an entry that came before it was due may cancel or replace it.
local function applied_until()
  local in_intake = redis.call('LLEN', key.intake)
  local in_list = redis.call('TYPE', key.push_list).ok == 'list' and redis.call('LLEN', key.push_list) or 0
  if in_intake + in_list == 0 then return now end
  -- The mark is the end of the list as it was at `mark_at`. Once the intake is past it, a new one is set.
  local taken, mark, mark_at, applied_at =
    unpack(redis.call('HMGET', key.meta, 'taken_entries', 'list_mark', 'list_mark_at', 'list_applied_at'))
  if number(taken) - in_intake < number(mark) then return number(applied_at) end
  redis.call('HSET', key.meta, 'list_mark', number(taken) + in_list, 'list_mark_at', now, 'list_applied_at', number(mark_at))
  return number(mark_at)
end

local function take(queue, until_ms, most, into)
  local bytes, leased, lease_ends = 0, {}, string.format('%d', now + args.lease_ms)
  for _, id in ipairs(redis.call('ZRANGE', queue, '-inf', until_ms, 'BYSCORE', 'LIMIT', 0, most)) do
    if bytes >= args.most_bytes then break end
    local record = redis.call('HGET', key.waiting, id)
    if record then
      append(leased, lease_ends, id)
      into[#into + 1], bytes = record, bytes + #record
    else
      redis.call('ZREM', queue, id)
    end
  end
  call_with('ZADD', queue, leased)
end

local reply, keyed_until = {now}, applied_until()
for _, wanted in ipairs(args.kinds) do
  local kind, most, records = wanted[1], wanted[2], {}
  take(QUEUES[kind + #QUEUES / 2], keyed_until, most, records)
  -- Pushes without a key keep a share of the batch, so that neither queue starves the other.
  take(QUEUES[kind], now, math.max(most - #records, math.ceil(most / 2)), records)
  reply[#reply + 1] = records
end
return reply
