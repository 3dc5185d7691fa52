-- The run's state machine. Nothing else writes `state`, and docs/run-state.md has the same table.

-- Applies an event to args.run, and sets the given fields and values with it.
-- Returns the new state, or nothing if the event does not apply in the present state.
local function transition(event, ...)
  local TRANSITIONS = {
    create = {none = 'scheduled'},
    create_urgent = {none = 'sending'},
    start = {scheduled = 'sending'},
    pause = {scheduled = 'paused', sending = 'paused', paused = 'paused'},
    resume = {sending = 'sending', paused = 'sending'},
    resume_unstarted = {paused = 'scheduled'},
    cancel = {scheduled = 'cancelled', sending = 'cancelled', paused = 'cancelled'},
    finish = {scheduled = 'done', sending = 'done', paused = 'done', cancelled = 'cancelled'},
  }
  local state = TRANSITIONS[event][run_get('state') or 'none']
  if not state then return end
  run_del('reason', 'paused_by')
  run_set('state', state, ...)
  return state
end
