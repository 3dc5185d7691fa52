-- Returns a feature that the app or the run needs and that is not among args.features, if there is one.
local function unmet_need(run)
  local needs = redis.call('SMEMBERS', key.needs)
  for need in string.gmatch(run.needs or '', '[^,]+') do needs[#needs + 1] = need end
  for _, need in ipairs(needs) do
    if not string.find(',' .. table.concat(args.features, ',') .. ',', ',' .. need .. ',', 1, true) then return need end
  end
end
