-- Appends an entry whose pages are already written to other shards. See redis/sharded.py.
-- KEYS, after those of append_common.lua: staged, chores (the pending page tasks).
-- ARGV: the writer's cleanup task, seconds until a cleanup task is repeated, the entry's tasks.
local staged, tasks = KEYS[4], KEYS[5]
if head ~= ARGV[1] then
  if not is_in_log() then
    redis.call('ZREM', staged, ARGV[8])
    redis.call('SADD', tasks, ARGV[8])
  end
  return 0
end
add_entry()
redis.call('ZREM', staged, ARGV[8])

-- A staged task's score is the Unix time when it is next due, initially zero.
local now = tonumber(redis.call('TIME')[1])
for _, task in ipairs(redis.call('ZRANGE', staged, 0, now, 'BYSCORE')) do
  redis.call('SADD', tasks, task)
  if tonumber(redis.call('ZSCORE', staged, task)) == 0 then
    redis.call('ZADD', staged, now + ARGV[9], task)
  else
    redis.call('ZREM', staged, task)
  end
end
for index = 10, #ARGV do redis.call('SADD', tasks, ARGV[index]) end
redis.call('SET', KEYS[1], ARGV[2])
return 1
