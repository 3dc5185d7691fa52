-- Moves the jobs that awaited the canary or the winner into their lane. See "Reserves" in docs/run-state.md.
-- A claim moves only a few, so that no script is long however many wait. Comes after lib_leases.
local MOST_MOVED = 200

-- Moves the reserve's first jobs that were due by `latest`. Each is then due at retime(its old time).
-- Returns the old time of the first job that is left, if there is one.
local function move_reserve(run, reserve, count_field, latest, retime)
  local entries, moved = redis.call('ZRANGE', reserve, '-inf', latest, 'BYSCORE', 'LIMIT', 0, MOST_MOVED, 'WITHSCORES'), 0
  for at = 1, #entries, 2 do
    local job, count = string.match(entries[at], '(%d+):%d+:(%d+)')
    local due = retime(tonumber(entries[at + 1]))
    redis.call('ZREM', reserve, entries[at])
    redis.call('ZADD', key.lane, due, lane_entry(job, 0, count, 0, due + run.expires_after))
    moved = moved + count
  end
  if moved > 0 then
    run_add(count_field, -moved)
    run_add(lane('reserved'), -moved)
  end
  return tonumber(redis.call('ZRANGE', reserve, 0, 0, 'WITHSCORES')[2])
end

-- These jobs keep their times. While the canary lasts, only those that have expired are moved, to be drained.
local function release_after_canary(run, is_closing)
  local is_open = is_closing or not run.canary_share
  local left = move_reserve(run, key.canary_reserve, 'awaiting_canary', is_open and '+inf' or now - run.expires_after, tonumber)
  return left and (is_open and now or left + run.expires_after)
end

-- These jobs are due when the winner is chosen, and expire counting from then.
local function release_after_winner(run, is_closing)
  local is_open, gives_up_at = run.winner and not run.canary_share, tonumber(run.winner_wait_ends) or now + DAY_MS
  if not (is_open or is_closing or now >= gives_up_at) then
    return redis.call('EXISTS', key.winner_reserve) == 1 and gives_up_at
  end
  local function retime(wave_at)
    local chosen_at = tonumber(run.winner_at)
    -- A local-time wave whose hour is long past waits for that hour on the next day.
    local too_late_by = is_open and run.is_local and chosen_at - wave_at - run.winner_after - run.grace or 0
    local next_at = wave_at + math.max(math.ceil(too_late_by / DAY_MS), 0) * DAY_MS
    if is_open and next_at > chosen_at then return next_at end
    local due = is_open and chosen_at or math.min(gives_up_at, now) - run.expires_after
    -- They are late only because they were made to wait, so no grace applies.
    local began = wave_began({ends = due + run.expires_after})
    if run.grace and not run[began] then
      run_set(began, 1)
      run[began] = 1
    end
    return due
  end
  return move_reserve(run, key.winner_reserve, 'awaiting_winner', '+inf', retime) and now
end

-- Returns when the lane's reserves are next worth a look, or nothing if they are empty.
local function release_reserves(run)
  if number(run[lane('reserved')]) == 0 then return end
  local is_closing = run.state == 'cancelled' or run.superseded
  local after_canary, after_winner = release_after_canary(run, is_closing), release_after_winner(run, is_closing)
  if after_canary and after_winner then return math.min(after_canary, after_winner) end
  return after_canary or after_winner
end
