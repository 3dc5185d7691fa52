-- The urgent run, which never ends, and the list of rejected pushes. Comes after lib_state and lib_pages.
local function open_urgent_run()
  if transition('create_urgent', 'is_urgent', 1, 'revision', 1, 'providers', '', 'created_at', now) then
    redis.call('ZADD', key.open_runs, now, args.run)
  end
end

-- Enters the page that lib_pages describes in the urgent run.
local function enter_urgent_rows()
  open_urgent_run()
  -- An urgent lane is open from the start, and never proves its settings.
  for _, job in ipairs(args.jobs) do
    if not run_get(lane('open', job.provider)) then
      run_set(lane('open', job.provider), 1, 'providers', run_get('providers') .. ',' .. job.provider)
    end
  end
  enter_rows(now)
end

-- Appends the last args.rejected blobs to the list of rejected pushes, which is kept for args.retention_ms.
local function set_rejections_aside()
  local MAX_REJECTED = 1000
  if args.rejected == 0 then return end
  for at = #ARGV - args.rejected + 1, #ARGV do redis.call('RPUSH', key.rejected, ARGV[at]) end
  redis.call('LTRIM', key.rejected, -MAX_REJECTED, -1)
  redis.call('PEXPIRE', key.rejected, args.retention_ms)
end
