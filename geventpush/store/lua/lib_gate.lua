-- Returns a feature that the app or the run needs and that args.features lacks, or nothing. See store/gate.py.
local function unmet_need(run)
  local needs = redis.call('SMEMBERS', key.needs)
  for need in string.gmatch(run.needs or '', '[^,]+') do needs[#needs + 1] = need end
  for _, need in ipairs(needs) do
    if not args.features[need] then return need end
  end
end
