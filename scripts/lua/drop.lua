#!lua flags=allow-oom
-- Remove a finished sale, and hold its lease so that no resync brings it back before MySQL has retired it.
--
-- KEYS[1]    lease
-- KEYS[2]    outbox: stream
-- KEYS[3..]  the sale's other keys
-- ARGV[2]    how long the lease lasts, in ms
--
-- Returns  "dropped" | "busy"
-- Retry    Refused until the lease runs out.
if redis.call('XLEN', KEYS[2]) > 0 or not redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[2]) then return 'busy' end
redis.call('UNLINK', unpack(KEYS, 2))
return 'dropped'
