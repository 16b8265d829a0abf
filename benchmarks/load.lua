-- Makes wrk post the reviews in a file, one a line, in turn, and check every verdict.
-- Arguments: the file, and "true" or "false" for what `allowed` must be.

local requests, turn, verdict = {}, 0, nil
local threads = {}
wrong = 0 -- global, so that `done` can read it

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  -- What the API server sends.
  local headers = {
    ["User-Agent"] = "kube-apiserver-admission",
    ["Accept"] = "application/json, */*",
    ["Content-Type"] = "application/json",
    ["Accept-Encoding"] = "gzip",
  }
  for review in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, headers, review))
  end
  verdict = '"allowed":' .. arguments[2]
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  if status ~= 200 or not body:find(verdict, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(summary.requests, failed, summary.duration, latency:percentile(50), latency:percentile(99))
end
