#!lua flags=no-writes
-- The urgent run's entries from number args.start on, and the number of the first: it drops its oldest meanwhile.
-- In growing steps, since an entry may be of one device or of a thousand.
local ENOUGH_BYTES = 128 * 1024
local trimmed = number(redis.call('HGET', key.run, 'trimmed'))
local start, entries, bytes = math.max(args.start - trimmed, 0), {}, 0
repeat
  local more = redis.call('LRANGE', key.ledger, start + #entries, start + math.min(2 * #entries, args.most - 1))
  for _, entry in ipairs(more) do
    entries[#entries + 1] = entry
    bytes = bytes + #entry
  end
until #more == 0 or #entries == args.most or bytes > ENOUGH_BYTES
return {start + trimmed, entries}
