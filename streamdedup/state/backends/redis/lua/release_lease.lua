#!lua flags=allow-oom
-- Releases the write lease, or removes a waiting writer from the queue. Returns the head.
-- KEYS: queue, deadlines, head. ARGV: writer id.
redis.call('LREM', KEYS[1], 0, ARGV[1])
redis.call('HDEL', KEYS[2], ARGV[1])
return redis.call('GET', KEYS[3])
