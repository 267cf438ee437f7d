#!lua flags=allow-oom
-- Replaces a page, unless it has since been replaced or deleted.
-- KEYS: the page. ARGV: the suffix of its old content, its new content.
local page = redis.call('GET', KEYS[1])
if page and string.sub(page, -#ARGV[1]) == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
