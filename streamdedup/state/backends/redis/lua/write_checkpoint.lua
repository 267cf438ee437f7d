-- Stages one part of a checkpoint. The last part commits it. Then drops old deltas.
-- ARGV: base entry, entry number, write id, last delta to drop, writer id, part index, part count,
-- lease in ms, the part's chunks.
-- Returns 'staged', 'done' (committed, or not needed) or 'conflict'.
local entry_number, writer, part_index = tonumber(ARGV[2]), ARGV[5], tonumber(ARGV[6])

local function is_needed()
  if checkpoint_entry < tonumber(ARGV[1]) or checkpoint_entry >= entry_number then return false end
  local delta = redis.call('XRANGE', KEYS[5], ARGV[2], ARGV[2])[1]
  return delta and delta[2][2] == ARGV[3] -- otherwise the writer has diverged from this log
end

local function has_conflict()
  if redis.call('HGET', journal, 'writer') == writer then
    return get_field('part_count') < part_index -- a failover has lost an earlier part
  end
  return part_index > 0 or get_field('deadline_ms') > now_ms or get_field('number') > entry_number
end

if is_needed() then
  if has_conflict() then return 'conflict' end
  for index = 9, #ARGV do
    staged = staged + 1
    redis.call('HSET', journal, staged, ARGV[index])
  end
  redis.call('HSET', journal, 'staged', staged, 'number', entry_number, 'writer', writer,
    'part_count', part_index + 1, 'deadline_ms', now_ms + ARGV[8])
  if part_index + 1 < tonumber(ARGV[7]) then return 'staged' end
  redis.call('HSET', journal, 'committed', staged, 'deadline_ms', 0)
  redis.call('SET', KEYS[2], ARGV[2])
  checkpoint_entry = entry_number
end
local first_retained = math.min(tonumber(ARGV[4]), checkpoint_entry) + 1
redis.call('XTRIM', KEYS[5], 'MINID', string.format('%d', first_retained))
return 'done'
