-- Stores a report for gorush's callers, as `gorush.pack` makes it: counters, receipts and feedback.
local function store_report(report)
  if not report then return end
  local RECEIPT_LIFE_MS = 120000
  for name, count in pairs(report.tally) do redis.call('HINCRBY', key.tally, name, count) end
  if #report.receipts > 0 then
    redis.call('XADD', key.receipts, 'MINID', string.format('%d', now - RECEIPT_LIFE_MS), '*', 'receipts', report.receipts)
    redis.call('PEXPIRE', key.receipts, RECEIPT_LIFE_MS)
  end
  for _, rest in ipairs(report.feedback) do
    redis.call('ZADD', key.feedback, now, string.format('[%d,', now) .. rest .. ']')
  end
  if #report.feedback > 0 then
    redis.call('ZREMRANGEBYRANK', key.feedback, 0, -report.max_feedback - 1)
    redis.call('PEXPIRE', key.feedback, report.feedback_life_ms)
  end
end
