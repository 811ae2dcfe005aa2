-- Who comes next, by scenario. Each function takes the plan, and returns one that gives a newcomer's request,
-- or nil once everybody has come. That also counts the buyers, in `tally.buyers`.

local requests = require "requests"

local HOT_SHARE = 0.9
local LOOKS = 2 -- how often a flash buyer reads the page before ordering

local arrivals = {}

local function next_buyer(plan, tally)
  tally.buyers = tally.buyers + 1
  return plan.prefix .. "buyer-" .. tally.buyers
end

function arrivals.entry(plan)
  local page = requests.page(plan.prefix .. 1)
  return function() return page end
end

function arrivals.orders(plan, tally)
  local sale = plan.prefix .. 1
  return function(now) return requests.order(sale, next_buyer(plan, tally), now) end
end

function arrivals.flash(plan, tally)
  local sales, pages, wanted, looks = {}, {}, nil, 0
  for number = 1, plan.sales do
    sales[number] = plan.prefix .. number
    pages[number] = requests.page(sales[number])
  end
  math.randomseed(1) -- the same crowd on every run

  local function choose()
    local is_hot = plan.sales == plan.hot or math.random() < HOT_SHARE
    return is_hot and math.random(plan.hot) or math.random(plan.hot + 1, plan.sales)
  end

  return function(now)
    if tally.buyers == plan.buyers then return nil end
    if looks == 0 then wanted = choose() end
    looks = (looks + 1) % (LOOKS + 1)
    return looks > 0 and pages[wanted] or requests.order(sales[wanted], next_buyer(plan, tally), now)
  end
end

return arrivals
