-- Returns one page of the counters and the chunks applied since the loader's last request, as
-- `_ScanReply` in redis/checkpoints.py, or nil if the loader must restart.
-- ARGV: loader id, request index, last chunk received, HSCAN cursor (empty after the last page),
-- terms per page, chunks per reply, lease in ms.
local loader, request_index, cursor = ARGV[1], tonumber(ARGV[2]), ARGV[4]
local received = applied
if request_index > 0 then
  local lease = redis.call('HGET', loaders, loader)
  -- The lease has expired, or a failover has lost writes that the loader may have seen.
  if not lease or cjson.decode(lease).request_index < request_index - 1 then return false end
  received = tonumber(ARGV[3])
  if received < trimmed then return false end
end

apply_next_chunk()
local chunks, page = {}, {}
for index = received + 1, math.min(applied, received + ARGV[6]) do
  chunks[#chunks + 1] = redis.call('HGET', journal, index)
end
if cursor ~= '' then
  cursor, page = unpack(redis.call('HSCAN', counters, cursor, 'COUNT', ARGV[5]))
  if cursor == '0' then cursor = '' end
end

local is_complete = cursor == '' and received + #chunks == committed
if is_complete then
  redis.call('HDEL', loaders, loader)
else
  -- `received` excludes this reply's chunks, because the reply may be lost.
  redis.call('HSET', loaders, loader, cjson.encode({
    request_index = request_index, received = received, deadline_ms = now_ms + ARGV[7]}))
end
trim_journal()
local term_count = redis.call('HLEN', counters)
return {
  is_complete and 1 or 0, checkpoint_entry, term_count, cursor, received + #chunks, chunks, page}
