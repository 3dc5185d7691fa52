-- The pushes that wait. Each is in the hash `waiting` and in one queue, whose number is the first digit of its id.
-- A `digest` is that of a push's key, or false if it has none.
local QUEUES = {
  key.due_devices, key.due_users, key.due_segment, key.due_devices_keyed, key.due_users_keyed, key.due_segment_keyed,
}
local function queue_of(id) return QUEUES[tonumber(string.sub(id, 1, 1))] end

local added_bytes = 0
-- A script that adds or removes pushes calls this once, at its end.
local function count_waiting_bytes()
  if added_bytes ~= 0 and redis.call('HINCRBY', key.meta, 'waiting_bytes', added_bytes) <= 0 then
    redis.call('HDEL', key.meta, 'waiting_bytes')
  end
end

local function remove_waiting(id, digest)
  added_bytes = added_bytes - redis.call('HSTRLEN', key.waiting, id)
  redis.call('HDEL', key.waiting, id)
  redis.call('ZREM', queue_of(id), id)
  if digest then redis.call('HDEL', key.waiting_keys, digest) end
end

-- Removes the push that waits under a key. Returns whether there was one.
local function remove_by_key(digest)
  local id = redis.call('HGET', key.waiting_keys, digest)
  if id then remove_waiting(id, digest) end
  return id ~= false
end

-- Applies changes in order. Each removes what waits under its digest, and one with an id then adds the next blob.
local function apply_changes(changes)
  for _, change in ipairs(changes) do
    if change.digest then remove_by_key(change.digest) end
    if change.id then
      local record = next_blob()
      added_bytes = added_bytes + #record
      redis.call('HSET', key.waiting, change.id, record)
      redis.call('ZADD', queue_of(change.id), change.due, change.id)
      if change.digest then
        redis.call('HSET', key.waiting_keys, change.digest, change.id)
        redis.call('ZREM', key.released_keys, change.digest)
      end
    end
  end
end
