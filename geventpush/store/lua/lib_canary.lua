-- A canary sends to a run's first few devices, or to a share of its users, and then pauses the run for a person to look.

-- Cuts the slice to what is left of the canary, and to the share of one provider and variant.
local function canary_wait(run, lease)
  if not run.canary then return end
  local room = run.canary - number(run.canary_used) - number(run.canary_out)
  if room <= 0 then return SOON end
  lease.is_canary = true
  cut_slice(lease, math.min(room, math.ceil(run.canary / count_providers(run) / (run.variants or 1))))
end

-- Notes when the lane's first job is due, by which `review` tells that a percentage canary has nothing left to send now.
local function note_next_due(lane_key, provider)
  if not run_get('canary_share') then return end
  local due = redis.call('ZRANGE', lane_key, 0, 0, 'WITHSCORES')[2]
  if due then run_set(lane('next_due', provider), due) else run_del(lane('next_due', provider)) end
end

-- Every device that a request may have `reached` uses up the canary, whatever the reply.
local function end_canary_slice(lease, reached, trouble)
  run_add('canary_out', -lease.count)
  run_add('canary_used', reached)
  note_next_due(key.lane)
  if trouble then run_set('canary_trouble', trouble) end
end
