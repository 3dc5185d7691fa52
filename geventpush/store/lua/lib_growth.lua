-- An approved run reaches at most a fifth more devices than its approver saw. lib_review then pauses it.

-- At the limit, slices are only screened. So the run ends without a pause if all its other devices are excluded.
local function is_at_limit(run)
  return run.most_devices ~= nil and number(run.accepted) + number(run.unknown) >= number(run.most_devices)
end

-- Call it when screening has found a device to send.
local function note_if_outgrown(run)
  if not is_at_limit(run) then return end
  run.outgrown = 1
  run_set('outgrown', 1)
end

-- Cuts the slice to what the approval leaves, counting the slices in flight as delivered.
local function growth_wait(run, lease)
  if not run.most_devices then return end
  local room = run.most_devices - number(run.accepted) - number(run.unknown) - number(run.devices_out)
  if room <= 0 then return SOON end
  lease.is_limited = true
  cut_slice(lease, room)
end

local function end_limited_slice(lease)
  if lease.is_limited then run_add('devices_out', -lease.count) end
end
