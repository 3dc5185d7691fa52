-- The pushes that wait. Each is in the hash `waiting` and in one queue, whose number is the first digit of its id.
-- A `digest` is that of a push's key. Lists are as long as a batch at most, so `unpack` can take them.
local QUEUES = {
  key.due_devices, key.due_users, key.due_segment, key.due_devices_keyed, key.due_users_keyed, key.due_segment_keyed,
}

local function call_with(command, name, list)
  return #list > 0 and redis.call(command, name, unpack(list)) or {}
end

local function append(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- Returns the list that `lists` has for the queue of this id.
local function list_for(lists, id)
  local queue = QUEUES[tonumber(string.sub(id, 1, 1))]
  lists[queue] = lists[queue] or {}
  return lists[queue]
end

local function add_bytes(amount)
  if amount ~= 0 and redis.call('HINCRBY', key.meta, 'waiting_bytes', amount) <= 0 then
    redis.call('HDEL', key.meta, 'waiting_bytes')
  end
end

-- Removes pushes, and frees their keys.
local function remove_waiting(ids, digests)
  local bytes, lists = 0, {}
  for _, id in ipairs(ids) do
    bytes = bytes - redis.call('HSTRLEN', key.waiting, id)
    append(list_for(lists, id), id)
  end
  for queue, members in pairs(lists) do call_with('ZREM', queue, members) end
  call_with('HDEL', key.waiting, ids)
  call_with('HDEL', key.waiting_keys, digests)
  add_bytes(bytes)
end

-- Removes the pushes that wait under these keys. Returns whether there were any.
local function remove_by_keys(digests)
  local ids = {}
  for _, id in ipairs(call_with('HMGET', key.waiting_keys, digests)) do append(ids, id or nil) end
  if #ids > 0 then remove_waiting(ids, digests) end
  return #ids > 0
end

-- Stores pushes, each given as {id, due, digest or false}, whose keys are free. Takes a blob for each.
local function add_waiting(pushes)
  local bytes, records, lists, keyed, digests = 0, {}, {}, {}, {}
  for _, push in ipairs(pushes) do
    local id, due, digest, record = push[1], push[2], push[3], next_blob()
    bytes = bytes + #record
    append(records, id, record)
    append(list_for(lists, id), due, id)
    if digest then
      append(keyed, digest, id)
      append(digests, digest)
    end
  end
  for queue, members in pairs(lists) do call_with('ZADD', queue, members) end
  call_with('HSET', key.waiting, records)
  call_with('HSET', key.waiting_keys, keyed)
  call_with('ZREM', key.released_keys, digests)
  add_bytes(bytes)
end
