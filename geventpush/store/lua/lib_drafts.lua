-- Changes a draft, for change_draft.lua and for the scripts that submit or edit a campaign as it is approved.
-- Given: draft, which is a `drafts.Change`, or nothing if no draft is involved. Comes after lib_history.
local OPEN_DRAFT_MS, CLOSED_DRAFT_MS = 90 * 86400000, 30 * 86400000

-- Whether the draft has changed since the caller read it.
local function draft_has_moved()
  return args.draft and (redis.call('HGET', key.draft, 'token') or '') ~= args.draft.old_token
end

local function change_draft()
  local change = args.draft
  if not change then return end
  -- The counts belong to one revision, and go with it.
  if change.record == '' or number(redis.call('HGET', key.draft, 'revision')) ~= change.revision then
    redis.call('UNLINK', key.draft)
  end
  redis.call('HSET', key.draft, 'token', args.token, 'revision', change.revision, 'record', change.record)
  if change.authors then redis.call('HSET', key.draft, 'authors', cjson.encode(change.authors)) end
  local index, lifetime = key.closed_drafts, CLOSED_DRAFT_MS
  if change.is_open then index, lifetime = key.drafts, OPEN_DRAFT_MS end
  redis.call('PEXPIRE', key.draft, lifetime)
  redis.call('ZREM', change.is_open and key.closed_drafts or key.drafts, change.id)
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
  redis.call('ZADD', index, now + lifetime, change.id)
  redis.call('PEXPIRE', index, lifetime)
  record_history(change.history)
end
