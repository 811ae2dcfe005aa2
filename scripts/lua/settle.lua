#!lua flags=allow-oom
-- Adopt what MySQL says of some orders and payments, and delete their outbox entries.
-- Stock and allowances move by the difference, so this one script confirms, returns units and loads a resync.
--
-- KEYS[1]  sale: hash {state, epoch, taken, pending, transitions, ...}
-- KEYS[2]  orders: hash of order id to record
-- KEYS[3]  buyers: hash of buyer id to "units:" and their latest order ids
-- KEYS[4]  payments: hash of order id to a list of payment records
-- KEYS[5]  outbox: stream
-- KEYS[6]  parked: set of entry ids
-- ARGV[2]  MessagePack {orders, payments, entry ids}
-- ARGV[3]  the epoch that a resync is loading, or ""
--
-- Returns  "settled" | "superseded"
-- Retry    Safe, and in any order: a record only moves forward.
local VERSION, STATUS, BUYER, UNITS, REASON, RECORD_LENGTH, ORDER_ID = 2, 3, 4, 6, 16, 16, 17
local PAYMENT_ID, OUTCOME, PAYMENT_LENGTH, PAYMENT_ORDER_ID = 2, 5, 7, 8
local RECENT_IDS_LENGTH = 16 * 32

local orders, payments, entry_ids = unpack(cmsgpack.unpack(ARGV[2]))
local state, epoch = unpack(redis.call('HMGET', KEYS[1], 'state', 'epoch'))
if ARGV[3] ~= '' and ARGV[3] ~= epoch then return 'superseded' end
local taken, pending, transitions = 0, 0, 0

local function adopt_order(new)
  local id = new[ORDER_ID]
  local known = redis.call('HGET', KEYS[2], id)
  local old = known and cmsgpack.unpack(known)
  if old and old[VERSION] >= new[VERSION] then return end
  redis.call('HSET', KEYS[2], id, cmsgpack.pack({unpack(new, 1, RECORD_LENGTH)}))

  local moved = new[UNITS] - (old and old[UNITS] or 0)
  if moved ~= 0 or not old then
    local units, ids = string.match(redis.call('HGET', KEYS[3], new[BUYER]) or '0:', '(%d+):(.*)')
    if not old then ids = (ids .. id):sub(-RECENT_IDS_LENGTH) end
    redis.call('HSET', KEYS[3], new[BUYER], string.format('%d:%s', math.max(0, units + moved), ids))
  end
  taken = taken + moved
  transitions = transitions + new[VERSION] - (old and old[VERSION] or 1)
  if new[STATUS] == 'accepted' then pending = pending + new[UNITS] end
  if old and old[STATUS] == 'accepted' then pending = pending - old[UNITS] end

  -- MySQL refused what Redis had granted, so Redis's count is wrong: sell nothing more until a resync.
  if new[REASON] ~= '' and moved < 0 and state == 'open' then
    redis.call('HSET', KEYS[1], 'state', 'closed')
  end
end

local function adopt_payment(new)
  local known = redis.call('HGET', KEYS[4], new[PAYMENT_ORDER_ID])
  local list = known and cmsgpack.unpack(known) or {}
  local place = #list + 1
  for i, old in ipairs(list) do
    if old[PAYMENT_ID] == new[PAYMENT_ID] then
      if old[OUTCOME] ~= 'pending' then return end
      place = i
    end
  end
  list[place] = {unpack(new, 1, PAYMENT_LENGTH)}
  redis.call('HSET', KEYS[4], new[PAYMENT_ORDER_ID], cmsgpack.pack(list))
end

-- A sale that is not here has nothing to update: a resync will read it all from MySQL.
if state then
  for _, order in ipairs(orders) do adopt_order(order) end
  for _, payment in ipairs(payments) do adopt_payment(payment) end
  for counter, moved in pairs({taken = taken, pending = pending, transitions = transitions}) do
    if moved ~= 0 then redis.call('HINCRBY', KEYS[1], counter, moved) end
  end
end
if #entry_ids > 0 then
  redis.call('XDEL', KEYS[5], unpack(entry_ids))
  redis.call('SREM', KEYS[6], unpack(entry_ids))
end
return 'settled'
