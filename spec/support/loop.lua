-- Specs run in one thread. Their servers and clients make progress only inside these two calls.

local uv = require "luv"

local loop = {}

-- A write to a peer that has gone is an error for the writer, not the end of busted.
local sigpipe = uv.new_signal()
sigpipe:start("sigpipe", function() end)
sigpipe:unref()

local tick = uv.new_timer()
local failure

function loop.now()
  return uv.hrtime() / 1e9
end

--- Wraps a luv callback, so that an error in it fails the spec that is waiting.
function loop.guard(callback)
  return function(...)
    local ok, problem = xpcall(callback, debug.traceback, ...)
    failure = failure or not ok and problem or nil
  end
end

--- Returns the condition's first true value. The deadline only turns a hang into a failure.
function loop.await(condition, what, seconds)
  local deadline = loop.now() + (seconds or 20)
  tick:start(5, 5, function() end)
  while true do
    local result, problem = condition(), failure
    failure = nil
    if problem then
      error(problem, 0)
    elseif result then
      return result
    elseif loop.now() > deadline then
      error("timed out waiting for " .. (what or "a condition"), 2)
    end
    uv.run "once"
  end
end

function loop.sleep(seconds)
  local deadline = loop.now() + seconds
  loop.await(function()
    return loop.now() >= deadline
  end, "time to pass", seconds + 20)
end

function loop.after(seconds, callback)
  local timer = uv.new_timer()
  uv.update_time()
  timer:start(
    math.floor(seconds * 1000),
    0,
    loop.guard(function()
      timer:close()
      callback()
    end)
  )
end

function loop.close(handle)
  if handle and not handle:is_closing() then
    handle:close()
  end
end

return loop
