-- The script behind wrk.py: it shapes requests, counts statuses and prints the result as JSON.
--
-- args[1]  a string that no other run uses, to start each Idempotency-Key
-- args[2]  method
-- args[3]  body, or ""
-- args[4]  a file of bearer tokens to send in turn, or ""
-- args[5]  "count" to count answers by status, or ""
-- args[6]  a Lua file that defines its own request(), or ""
--
-- wrk calls into Lua for each request only if request() or response() exists, so neither is defined
-- unless it is needed.

local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
  thread:set("thread_number", #threads)
end

-- Everything but the key's counter is built once: the generator shares its cores with the servers.
local function as_buyers(run, tokens_file)
  local head, body = wrk.format():match("^(.-\r\n)\r\n(.*)$")
  local key = "\r\nIdempotency-Key: " .. run .. "-" .. thread_number .. "-"
  local tail = "\r\n\r\n" .. body
  local tokens, sent = {}, 0
  head = head .. "Authorization: Bearer "
  for token in io.lines(tokens_file) do tokens[#tokens + 1] = token end
  return function()
    sent = sent + 1
    return head .. tokens[sent % #tokens + 1] .. key .. sent .. tail
  end
end

function init(args)
  statuses = {}
  wrk.method = args[2]
  if args[3] ~= "" then wrk.body = args[3] end
  if args[4] ~= "" then request = as_buyers(args[1], args[4]) end
  if args[5] ~= "" then
    response = function(status) statuses[status] = (statuses[status] or 0) + 1 end
  end
  if args[6] ~= "" then dofile(args[6]) end
end

function done(summary, latency)
  local counts, errors = {}, summary.errors
  for _, thread in ipairs(threads) do
    for status, count in pairs(thread:get("statuses")) do
      counts[#counts + 1] = string.format("[%d,%d]", status, count)
    end
  end
  print(string.format(
    '{"seconds":%f,"answers":%d,"refused":%d,"statuses":[%s],"p50_ms":%f,"p95_ms":%f,"max_ms":%f,'
      .. '"socket_errors":%d,"timeouts":%d}',
    summary.duration / 1e6, summary.requests, errors.status, table.concat(counts, ","),
    latency:percentile(50) / 1e3, latency:percentile(95) / 1e3, latency.max / 1e3,
    errors.connect + errors.read + errors.write, errors.timeout
  ))
end
