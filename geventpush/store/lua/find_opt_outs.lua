#!lua flags=no-writes
-- Finds the users who are opted out of everything, or of one category.
-- Given:   at, the time to go by; category, if there is one.
-- Blobs:   user digests.
-- Returns: their positions.
local function ends_of(users, category)
  if not (category and redis.call('HEXISTS', key.meta, category .. '.has_opt_outs') == 1) then return {} end
  for i = 1, category == '' and 0 or #users do users[i] = users[i] .. category end
  return redis.call('ZMSCORE', key.opt_outs, unpack(users))
end

local function holds(ends) return ends == 'inf' or tonumber(ends) > args.at end

local found = {}
in_batches(next_blob(), function(users, first)
  local of_all = ends_of(users, '')
  local of_category = ends_of(users, args.category)
  for i = 1, #users do
    if of_all[i] and holds(of_all[i]) or of_category[i] and holds(of_category[i]) then found[#found + 1] = first + i - 1 end
  end
end)
return found
