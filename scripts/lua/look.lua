#!lua flags=no-writes
-- Read a sale's terms and counters at one instant.
--
-- KEYS[1]  sale: hash
-- KEYS[2]  outbox: stream
-- ARGV[1]  the primary's run id
--
-- Returns  "closed" | {terms, taken, pending, transitions, epoch, version, outbox length}
local sale = redis.call('HMGET', KEYS[1], 'state', 'server', 'terms', 'taken', 'pending', 'transitions', 'epoch', 'version')
if sale[1] ~= 'open' or sale[2] ~= ARGV[1] then return 'closed' end
sale[#sale + 1] = redis.call('XLEN', KEYS[2])
return {unpack(sale, 3)}
