#!lua flags=allow-oom
-- Checks users against a category's caps, and charges those who have room; see store/caps.py.
-- It runs when Redis is full, since a slice must be able to settle then.
-- Given:   caps, each with most, window and slack; longest, the longest window; life, the key's expiry;
--          at, to check as of that time and charge nobody; and as more_keys[1], the category's charges.
-- Blobs:   user digests, then one charge id for all or one for each.
-- Returns: the positions of the users who have no room.
local CHARGE_BYTES, ID_BYTES, CAMPAIGN_BYTES, LEAD_MS = 12, 6, 3, 250
local digests, ids, capped = next_blob(), next_blob(), {}
local asked_at = args.at or now
-- The request leaves after this script, so its charge is dated a little later.
local stamp = struct.pack('>I6', asked_at + LEAD_MS)

-- Returns the charges to keep beside a new one for `id`, or nil if the others fill a cap.
-- An earlier charge for `id` gives way, so that a late retry counts from the time that it goes.
local function others_if_room(charges, id)
  local kept, counts, campaign = '', {}, string.sub(id, 1, CAMPAIGN_BYTES)
  for at = 1, #charges, CHARGE_BYTES do
    local time, other = struct.unpack('>I6c6', charges, at)
    local age = asked_at - time
    if other ~= id and age < args.longest then
      kept = kept .. string.sub(charges, at, at + CHARGE_BYTES - 1)
      local is_own = string.sub(other, 1, CAMPAIGN_BYTES) == campaign
      for n, cap in ipairs(args.caps) do
        if age < cap.window - (is_own and cap.slack or 0) then counts[n] = (counts[n] or 0) + 1 end
        if counts[n] == cap.most then return nil end
      end
    end
  end
  return kept
end

in_batches(digests, function(users, first)
  local stored, changed, writes, size = redis.call('HMGET', more_keys[1], unpack(users)), {}, {}, 0
  local id, charge = ids, stamp .. ids
  for i, user in ipairs(users) do
    if #ids > ID_BYTES then
      id = string.sub(ids, (first + i - 1) * ID_BYTES + 1, (first + i) * ID_BYTES)
      charge = stamp .. id
    end
    local charges, updated = changed[user] or stored[i], charge
    if charges and charges ~= charge then
      local others = others_if_room(charges, id)
      updated = others and others .. charge
    end
    if not updated then
      capped[#capped + 1] = first + i - 1
    elseif updated ~= charges then
      changed[user], writes[size + 1], writes[size + 2], size = updated, user, updated, size + 2
    end
  end
  if size > 0 and not args.at then
    redis.call('HSET', more_keys[1], unpack(writes))
    redis.call('PEXPIRE', more_keys[1], args.life)
  end
end)
return capped
