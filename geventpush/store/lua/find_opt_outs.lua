#!lua flags=no-writes
-- Given: at (a time), category (optional), and a blob of user digests.
-- Returns the positions of the users who are then opted out of everything, or of that category.
local found = {}
in_batches(next_blob(), function(users, first)
  local of_all, of_category = redis.call('ZMSCORE', key.opt_outs, unpack(users)), {}
  if args.category then
    for i, user in ipairs(users) do users[i] = user .. args.category end
    of_category = redis.call('ZMSCORE', key.opt_outs, unpack(users))
  end
  local function holds(ends) return ends and (ends == 'inf' or tonumber(ends) > args.at) end
  for i = 1, #users do
    if holds(of_all[i]) or holds(of_category[i]) then found[#found + 1] = first + i - 1 end
  end
end)
return found
