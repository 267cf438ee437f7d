#!lua flags=allow-oom
-- Enqueues a writer or renews its queue entry. Returns its position (0 holds the lease) and the
-- server time in ms.
-- KEYS: queue, deadlines. ARGV: writer id, lease timeout in ms, queue entry TTL in ms.
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)
if redis.call('HSET', KEYS[2], ARGV[1], now_ms + ARGV[3]) == 1 then
  redis.call('RPUSH', KEYS[1], ARGV[1])
end
while true do
  local lease_holder = redis.call('LINDEX', KEYS[1], 0)
  if lease_holder == ARGV[1] then
    redis.call('HSET', KEYS[2], lease_holder, now_ms + ARGV[2])
    return {0, now_ms}
  end
  if tonumber(redis.call('HGET', KEYS[2], lease_holder) or 0) >= now_ms then
    return {redis.call('LPOS', KEYS[1], ARGV[1]), now_ms}
  end
  redis.call('LPOP', KEYS[1])
  redis.call('HDEL', KEYS[2], lease_holder)
end
