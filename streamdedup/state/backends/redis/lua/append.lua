-- Appends one entry if the head equals the expected head. Returns 1 if the entry is in the log.
-- The same transaction has already written its new pages, because copying them into Lua is slow.
-- KEYS, after those of append_common.lua: new pages, pages to rewrite, pages to delete.
-- ARGV: the number of new pages, the contents of the pages to rewrite.
local new_count, rewrite_count = tonumber(ARGV[8]), #ARGV - 8
if head ~= ARGV[1] then
  if not is_in_log() then
    for page = 1, new_count do redis.call('DEL', KEYS[3 + page]) end
  end
  return 0
end
add_entry()
for page = 1, rewrite_count do redis.call('SET', KEYS[3 + new_count + page], ARGV[8 + page]) end
for key = 4 + new_count + rewrite_count, #KEYS do redis.call('DEL', KEYS[key]) end
redis.call('SET', KEYS[1], ARGV[2])
return 1
