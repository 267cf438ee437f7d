-- The shared prefix of append.lua and append_sharded.lua.
-- KEYS: head, entries, deltas.
-- ARGV: expected head, new head, entry number, write id, entry, delta, first retained entry.
local head = redis.call('GET', KEYS[1])
if head == ARGV[2] then return 1 end -- the request was resent after a lost reply

-- A resent request may find that later entries already follow its entry.
local function is_in_log()
  local entry = redis.call('XRANGE', KEYS[2], ARGV[3], ARGV[3])[1]
  return entry and entry[2][2] == ARGV[4]
end

-- Redis does not roll back on error, so these fallible writes precede the update of the head.
local function add_entry()
  redis.call('XADD', KEYS[2], 'MINID', ARGV[7], ARGV[3] .. '-0', 'token', ARGV[4], 'data', ARGV[5])
  redis.call('XADD', KEYS[3], ARGV[3] .. '-0', 'token', ARGV[4], 'data', ARGV[6])
end
