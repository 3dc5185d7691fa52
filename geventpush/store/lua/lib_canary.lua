-- A canary sends to a run's first few devices, and then pauses the run for a person to look.

-- Cuts the slice to what is left of the canary, and to one provider's share of it.
local function canary_wait(run, lease)
  if not run.canary then return end
  local room = run.canary - number(run.canary_used) - number(run.canary_out)
  if room <= 0 then return SOON end
  lease.is_canary = true
  cut_slice(lease, math.min(room, math.ceil(run.canary / count_providers(run))))
end

-- Every device that a request may have `reached` uses up the canary, whatever the reply.
local function end_canary_slice(lease, reached, trouble)
  run_add('canary_out', -lease.count)
  run_add('canary_used', reached)
  if trouble then run_set('canary_trouble', trouble) end
end
