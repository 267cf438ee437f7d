#!lua
-- Records a writer's cleanup task if the head is unchanged, so that a delayed request cannot delete
-- the pages of an appended entry. KEYS: head, staged. ARGV: expected head, cleanup task.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('ZADD', KEYS[2], 0, ARGV[2])
return 1
