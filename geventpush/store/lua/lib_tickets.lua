-- The tickets of args.provider, whose receipts are fetched later. Comes after lib_books.

-- Keeps the next blob until its receipts are due. `limits` has wait_ms, kept_ms and max_bytes.
local function keep_tickets(name, limits)
  local blob = next_blob()
  if number(redis.call('HGET', key.tickets, 'bytes')) + #blob > limits.max_bytes then
    -- The mark stays while any tickets wait, so this is not logged for every slice.
    if redis.call('HSETNX', key.tickets, 'is_full', 1) == 1 then notice('receipts.dropped', {provider = args.provider}) end
    return
  end
  redis.call('HSET', key.tickets, name, blob)
  redis.call('HINCRBY', key.tickets, 'bytes', #blob)
  redis.call('ZADD', key.tickets_due, now + limits.wait_ms, name)
  redis.call('PEXPIRE', key.tickets, limits.kept_ms)
  redis.call('PEXPIRE', key.tickets_due, limits.kept_ms)
end
