-- An approved run reaches at most a fifth more devices than its approver saw. lib_review then pauses it.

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
