#!lua flags=allow-oom
-- Admit again the unstored orders that were reserved before the last resync.
--
-- KEYS[1]  sale: hash {state, server, epoch, terms, taken, pending}
-- KEYS[2]  orders: hash of order id to record
-- KEYS[3]  buyers: hash of buyer id to "units:" and their latest order ids
-- KEYS[4]  outbox: stream
-- ARGV[1]  this server's run id
-- ARGV[2]  MessagePack list of orders
--
-- Returns  "closed", or for each order its record: with today's epoch, or rejected with the reason
-- Retry    Safe: an order that Redis already counts is not counted again.
local sale = redis.call('HMGET', KEYS[1], 'state', 'server', 'epoch', 'terms', 'taken')
if sale[1] ~= 'open' or sale[2] ~= ARGV[1] then return 'closed' end

local STATUS, BUYER, UNITS, EPOCH, BUYER_LIMIT, REASON, RECORD_LENGTH, ORDER_ID = 3, 4, 6, 7, 11, 16, 16, 17
local RECENT_IDS_LENGTH = 16 * 32
local available = cjson.decode(sale[4]).stock - sale[5]

local function readmit(order)
  local id = order[ORDER_ID]
  local known = redis.call('HGET', KEYS[2], id)
  order = known and cmsgpack.unpack(known) or {unpack(order, 1, RECORD_LENGTH)}
  order[EPOCH] = tonumber(sale[3])
  local record = cmsgpack.pack(order)
  if known then return record end

  local units, ids = string.match(redis.call('HGET', KEYS[3], order[BUYER]) or '0:', '(%d+):(.*)')
  local refusal = (order[UNITS] > available and 'sold_out')
    or (units + order[UNITS] > order[BUYER_LIMIT] and 'limit_reached')
  if refusal then
    order[STATUS], order[REASON] = 'rejected', refusal
    return cmsgpack.pack(order)
  end
  available = available - order[UNITS]
  redis.call('HSET', KEYS[2], id, record)
  ids = (ids .. id):sub(-RECENT_IDS_LENGTH)
  redis.call('HSET', KEYS[3], order[BUYER], string.format('%d:%s', units + order[UNITS], ids))
  redis.call('HINCRBY', KEYS[1], 'taken', order[UNITS])
  redis.call('HINCRBY', KEYS[1], 'pending', order[UNITS])
  redis.call('XADD', KEYS[4], '*', 'direct', '', 'priority', '5', 'trace', '', 'id', id, 'order', record, 'payment', '')
  return record
end

local results = {}
for i, order in ipairs(cmsgpack.unpack(ARGV[2])) do results[i] = readmit(order) end
return results
