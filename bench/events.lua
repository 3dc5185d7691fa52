-- For wrk, on one thread: an open for each reference in a file. It exits when they are used up.
-- Arguments: the file of references, and a file for the status of each answer.
local references, answers

function init(args)
  references, answers = io.lines(args[1]), io.open(args[2], 'w')
  answers:setvbuf('line')
end

function request()
  local reference = references()
  if not reference then os.exit(0) end
  return wrk.format('POST', nil, nil, string.format('{"ref": "%s", "event": "opened"}', reference))
end

function response(status) answers:write(status, '\n') end
