#!lua flags=allow-oom
-- The shared prefix of the checkpoint scripts. They can free memory, so they run at maxmemory.
-- KEYS: counters, folded, journal, loaders, deltas.
local counters, journal, loaders = KEYS[1], KEYS[3], KEYS[4]
local checkpoint_entry = tonumber(redis.call('GET', KEYS[2]) or 0)
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function get_field(name) return tonumber(redis.call('HGET', journal, name) or 0) end

-- Chunk indices, which are the journal's other fields: trimmed <= applied <= committed <= staged.
local trimmed, applied = get_field('trimmed'), get_field('applied')
local committed, staged = get_field('committed'), get_field('staged')

local function call_in_slices(command, values)
  for start = 1, #values, 1000 do -- `unpack` fails near 8,000 values
    redis.call(command, counters, unpack(values, start, math.min(start + 999, #values)))
  end
end

local function apply_next_chunk()
  if applied == committed then return end
  local chunk = cjson.decode(redis.call('HGET', journal, applied + 1))
  call_in_slices('HSET', chunk[1])
  call_in_slices('HDEL', chunk[2])
  applied = applied + 1
  redis.call('HSET', journal, 'applied', applied)
end

-- Deletes expired leases, and the applied chunks that every remaining loader has received.
local function trim_journal()
  local last_index, leases = applied, redis.call('HGETALL', loaders)
  for index = 1, #leases, 2 do
    local lease = cjson.decode(leases[index + 1])
    if lease.deadline_ms < now_ms then
      redis.call('HDEL', loaders, leases[index])
    else
      last_index = math.min(last_index, lease.received)
    end
  end
  if last_index == staged and redis.call('EXISTS', loaders) == 0 then
    redis.call('DEL', journal)
  elseif last_index > trimmed then
    for index = trimmed + 1, last_index do redis.call('HDEL', journal, index) end
    redis.call('HSET', journal, 'trimmed', last_index)
  end
  trimmed = math.max(trimmed, last_index)
end
