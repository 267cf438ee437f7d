#!lua flags=no-writes
-- Estimates a stream's bytes from evenly spaced items. Its ids are consecutive numbers.
-- KEYS: the stream. ARGV: the number of samples.
local item_count, sample_count, sampled_bytes = redis.call('XLEN', KEYS[1]), tonumber(ARGV[1]), 0
if item_count == 0 then return 0 end
local first = tonumber(string.match(redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1][1], '%d+'))
sample_count = math.min(sample_count, item_count)
for index = 0, sample_count - 1 do
  local item_id = string.format('%d', first + math.floor((index + 0.5) * item_count / sample_count))
  local item = redis.call('XRANGE', KEYS[1], item_id, '+', 'COUNT', 1)[1]
  sampled_bytes = sampled_bytes + #item[2][2] + #item[2][4]
end
return math.floor(sampled_bytes * item_count / sample_count)
