#!lua flags=no-writes
-- Reads a range of a stream up to a byte limit. Returns alternating ids and values.
-- KEYS: the stream. ARGV: first entry number, last entry number, byte limit.
local reply, start, remaining_bytes = {}, ARGV[1], tonumber(ARGV[3])
local count, largest_size = 1, 1
while remaining_bytes > 0 do
  local items = redis.call('XRANGE', KEYS[1], start, ARGV[2], 'COUNT', count)
  for _, item in ipairs(items) do
    reply[#reply + 1] = item[1]
    reply[#reply + 1] = item[2][4]
    remaining_bytes = remaining_bytes - #item[2][4]
    largest_size = math.max(largest_size, #item[2][4])
  end
  if #items < count then break end
  -- Copying large items into Lua blocks Redis, so request no more than are likely to fit.
  count = math.min(2 * count, 16, math.ceil(remaining_bytes / largest_size))
  start = '(' .. items[#items][1]
end
return reply
