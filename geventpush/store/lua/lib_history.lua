-- A campaign's history, which its draft and all its runs share. It is one hash:
--   N          entry number N: its time, the number of its content (0 if it has none), and its facts
--   content.N  the Nth text that was recorded
--   entries, contents   the latest of those numbers
local MAX_ENTRIES, MAX_CONTENTS = 1000, 100
local HISTORY_OF_DRAFT_MS, HISTORY_OF_RUN_MS = 90 * 86400000, 400 * 86400000

-- Keeps the history at least until that time. Usually sweep_history removes it before.
local function keep_history(time)
  time = string.format('%d', time)
  redis.call('PEXPIREAT', key.history, time, 'NX')
  redis.call('PEXPIREAT', key.history, time, 'GT')
end

-- Appends a `history.Packed`, if there is one.
local function record_history(entry)
  if not entry then return end
  local content = 0
  if entry.content then
    content = redis.call('HINCRBY', key.history, 'contents', 1)
    redis.call('HSET', key.history, 'content.' .. content, entry.content)
    redis.call('HDEL', key.history, 'content.' .. (content - MAX_CONTENTS))
  end
  local count = redis.call('HINCRBY', key.history, 'entries', 1)
  redis.call('HSET', key.history, count, string.format('%d %d ', now, content) .. entry.facts)
  redis.call('HDEL', key.history, count - MAX_ENTRIES)
  keep_history(now + (redis.call('EXISTS', key.run) == 1 and HISTORY_OF_RUN_MS or HISTORY_OF_DRAFT_MS))
end

-- Removes the history if args.run, which is being swept, is the last of its campaign.
-- That is the campaign itself or its latest retry, and never an occurrence of a cron campaign.
local function sweep_history()
  local campaign, rest = string.match(args.run, '([^@]*)(.*)')
  local retries = rest == '' and 0 or string.match(rest, '^@retry(%d+)$')
  if retries and redis.call('HEXISTS', key.fingerprints, campaign .. '@retry' .. (retries + 1)) == 0 then
    redis.call('UNLINK', key.history)
  end
end
