#!lua flags=allow-oom
-- Uses: dead
-- Replaces a slice's tickets with those that still wait, and retires the tokens that receipts called dead.
-- Given:   provider, name; sha, the SHA-1 of the tickets that the caller read;
--          due_ms, when to ask again, if that changes; retired, the number of dead tokens.
-- Blobs:   the tickets that still wait, empty if none does; then a digest and a record for each dead token.
-- Returns: 1; or 0, having written nothing, if the tickets have changed or gone, as they have at a replay.
local stored, rest = redis.call('HGET', key.tickets, args.name), next_blob()
if not stored or redis.sha1hex(stored) ~= args.sha then return 0 end

retire_tokens(args.retired)
redis.call('HINCRBY', key.tickets, 'bytes', #rest - #stored)
if #rest > 0 then
  redis.call('HSET', key.tickets, args.name, rest)
  if args.due_ms then redis.call('ZADD', key.tickets_due, 'XX', args.due_ms, args.name) end
else
  redis.call('HDEL', key.tickets, args.name)
  redis.call('ZREM', key.tickets_due, args.name)
  if redis.call('EXISTS', key.tickets_due) == 0 then redis.call('DEL', key.tickets) end
end
return 1
