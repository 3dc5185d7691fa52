-- Counts a slice in its run's timeline. A campaign's step doubles as it ages, so that few steps are kept
-- and each lies within one of the later, longer ones. store/timeline.py reads them, with the same constants.
local function mark_timeline(run, outcomes)
  local FINEST_STEP_MS, MOST_STEPS, URGENT_STEP_MS = 250, 128, 30000
  local start, step = number(run.started_at), FINEST_STEP_MS
  if run.is_urgent then
    start, step = 0, URGENT_STEP_MS
    if redis.call('HLEN', key.timeline) > 4 * MOST_STEPS then
      for _, mark in ipairs(redis.call('HKEYS', key.timeline)) do
        if tonumber(string.match(mark, '%d+')) < now - MOST_STEPS * step then redis.call('HDEL', key.timeline, mark) end
      end
    end
  else
    while now - start >= step * MOST_STEPS do step = step * 2 end
  end
  local refused = number(outcomes.dead) + number(outcomes.failed) + number(outcomes.unknown)
  for name, count in pairs({accepted = number(outcomes.accepted), refused = refused}) do
    if count > 0 then
      redis.call('HINCRBY', key.timeline, string.format('%d:%s', now - (now - start) % step, name), count)
    end
  end
end
