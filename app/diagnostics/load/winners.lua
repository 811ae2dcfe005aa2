-- What follows an accepted order: polls until it is confirmed, if the scenario asks for them, then its payment.
--
-- wrk does not say which request an answer belongs to. A success names its order, and a refusal names nothing.
-- So each step is sent again every second until its own success has come; both steps are safe to repeat.

local requests = require "requests"

local AGAIN_AFTER_S = 1

local function new_queue() return {first = 1, last = 0} end

local function push(queue, step)
  queue.last = queue.last + 1
  queue[queue.last] = step
end

local steps = {} -- each unpaid order's present step, by order id
local fresh, sent = new_queue(), new_queue()
local winners = {unpaid = 0}

-- The oldest step that is still wanted, if it is due by then.
local function take(queue, by)
  while queue.first <= queue.last do
    local step = queue[queue.first]
    local is_wanted = steps[step.order.id] == step
    if is_wanted and step.due > by then return nil end
    queue[queue.first], queue.first = nil, queue.first + 1
    if is_wanted then return step end
  end
end

local function begin(order, request)
  steps[order.id] = {order = order, request = request, due = 0}
  push(fresh, steps[order.id])
end

local function finish(id)
  steps[id], winners.unpaid = nil, winners.unpaid - 1
end

-- A field of compact JSON whose values hold no escapes.
local function field(body, name, ending)
  local _, before = body:find(name, 1, true)
  local after = before and body:find(ending or '"', before + 1, true)
  return after and body:sub(before + 1, after - 1)
end

-- The next poll or payment, if any is due. In a hurry, all are.
function winners.request(now, hurry)
  local step = take(fresh, now) or take(sent, hurry and math.huge or now)
  if step then
    step.due = now + AGAIN_AFTER_S
    push(sent, step)
    return step.request(step.order, now)
  end
end

-- Each of these takes a successful answer, and returns the name that it is counted under.

function winners.accepted(body, polls)
  local order = {
    id = field(body, '"id":"'),
    sale = field(body, '"sale_id":"'),
    buyer = field(body, '"buyer_id":"'),
    amount = field(body, '"amount_minor":', ","),
  }
  if not (order.id and order.sale and order.buyer and order.amount) then return "unreadable order" end
  if steps[order.id] then return "order id given twice" end
  winners.unpaid = winners.unpaid + 1
  begin(order, polls and requests.poll or requests.payment)
  return "order"
end

function winners.polled(body)
  local step, status = steps[field(body, '"id":"')], field(body, '"status":"')
  if not step or step.request ~= requests.poll then return "repeat" end
  if status == "confirmed" then
    begin(step.order, requests.payment)
  elseif status ~= "accepted" then
    finish(step.order.id)
    return "order not confirmed"
  end
  return "poll"
end

function winners.paid(body)
  local id = field(body, '"order_id":"')
  if not steps[id] then return "repeat" end
  finish(id)
  return field(body, '"outcome":"') == "refund_due" and "payment not applied" or "payment"
end

return winners
