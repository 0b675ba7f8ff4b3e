-- The one way to wait. Doors are served meanwhile.

local background = require "bridge.background"
local core = require "bridge.core"

---Returns the condition's first true value, or nil after `seconds`. The condition is tried again
---whenever the core has news.
---@generic T
---@param seconds number
---@param condition fun(): T
---@return T?
return function(seconds, condition)
  local deadline = core.loop.clock() + seconds
  local result = condition()
  if not result then
    repeat -- at least once, so that a wait of no time still sees what has arrived
      core.loop.wait(math.min(deadline - core.loop.clock(), background.run()))
      background.run()
      result = condition()
    until result or core.loop.clock() >= deadline
  end
  return result or nil
end
