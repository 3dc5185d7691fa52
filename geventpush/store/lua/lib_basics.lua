-- Every script starts with this library, followed by those that its "Uses" line names.
--
-- A script is given:
--   key        the keys that it names, as store/keys.py spells them for args.run and args.provider
--   more_keys  any further keys, in the caller's order
--   args       the JSON object in ARGV[1]
--   blobs      the rest of ARGV, which scripts store and never parse
-- All times are milliseconds by Redis's clock. A "replay" is a call that is repeated because its
-- reply was lost. docs/run-state.md describes the fields of a run's hash.
local args = cjson.decode(ARGV[1])

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local blobs_taken = 1
local function next_blob()
  blobs_taken = blobs_taken + 1
  return ARGV[blobs_taken]
end

local function read_hash(name)
  local flat, fields = redis.call('HGETALL', name), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

-- Reads a field as a number. A missing field counts as 0.
local function number(text) return tonumber(text or 0) end

-- Calls use(digests, position of the first) on a packed string of 8-byte digests, in lists short enough for unpack.
local function in_batches(packed, use)
  for start = 1, #packed, 8000 do
    local batch = {struct.unpack(string.rep('c8', math.min(1000, (#packed - start + 1) / 8)), packed, start)}
    batch[#batch] = nil -- struct.unpack ends with where it stopped.
    use(batch, (start - 1) / 8)
  end
end

-- These read and write fields of the hash of args.run.
local function run_get(...) return unpack(redis.call('HMGET', key.run, ...)) end
local function run_set(...) redis.call('HSET', key.run, ...) end
local function run_del(...) redis.call('HDEL', key.run, ...) end
local function run_add(field, amount) return redis.call('HINCRBY', key.run, field, amount) end

-- Moves a time of last progress forward, and never back. A stall is measured from it.
-- A caller that has read the run's hash passes it, which saves a call.
local function note_move(field, time, run)
  if time > number(run and run[field] or run_get(field)) then run_set(field, math.floor(time)) end
end

-- The name of a lane's field in the run's hash. The provider defaults to args.provider.
local function lane(field, provider) return (provider or args.provider) .. '.' .. field end

-- A lane's member in the app's index of lanes.
local function lane_name(provider) return provider .. '/' .. args.run end

-- A slice's member in its lane. Its devices expire at `ends`.
local function lane_entry(job, offset, count, crashes, ends)
  return string.format('%s:%d:%d:%d:%d', job, offset, count, crashes, ends)
end

local function providers_of(run) return string.gmatch(run.providers, '[^,]+') end
local function count_providers(run) return select(2, string.gsub(run.providers, ',', '')) + 1 end
