#!lua flags=no-writes
-- Reads the urgent run's ledger, whose oldest entries may be dropped between two reads.
-- It reads in growing steps, since an entry may hold one device or a thousand.
-- Given:   run; start, the number of the first entry wanted; most.
-- Returns: {the number of the first entry returned, entries}.
local ENOUGH_BYTES = 128 * 1024
local trimmed = number(run_get('trimmed'))
local start, entries, bytes = math.max(args.start - trimmed, 0), {}, 0
repeat
  local more = redis.call('LRANGE', key.ledger, start + #entries, start + math.min(2 * #entries, args.most - 1))
  for _, entry in ipairs(more) do
    entries[#entries + 1] = entry
    bytes = bytes + #entry
  end
until #more == 0 or #entries == args.most or bytes > ENOUGH_BYTES
return {start + trimmed, entries}
