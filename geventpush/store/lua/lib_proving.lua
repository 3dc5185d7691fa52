-- A new lane sends one small slice at a time until its settings are proven. See "Proving" in docs/run-state.md.
local FIRST_SLICE = 100

local function proving_wait(run, lease)
  if run[lane('open')] then return end
  if is_leased(run[lane('probe')]) then return SOON end
  lease.proving = {accepted = number(run[lane('accepted')]), dead = number(run[lane('dead')]), refused = number(run[lane('refused')])}
  if not lease.is_screening then cut_slice(lease, FIRST_SLICE + lease.proving.dead) end
end

-- Stores what the judge made of a slice: args.lane_counts, args.opens_lane and args.hold. Needs lib_books.
local function record_proving(run, lease)
  -- A slice that was claimed before an edit or a resume says nothing of the settings after it.
  if lease.round ~= number(run.round) then return end
  for field, count in pairs(args.lane_counts or {}) do run_set(lane(field), count) end
  if args.opens_lane then run_set(lane('open'), 1) end
  if args.hold and run.state ~= 'cancelled' and not run[lane('hold')] then
    run_set(lane('hold'), args.hold)
    run[lane('hold')] = args.hold
    notice('lane.held', {provider = args.provider, reason = args.hold})
  end
end

local function prove_again(provider)
  run_del(lane('open', provider), lane('accepted', provider), lane('dead', provider), lane('refused', provider))
end
