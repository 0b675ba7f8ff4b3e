-- The one way to wait. Doors are served meanwhile.

local core = require "bridge.core"

---Returns the condition's first true value, or nil after `seconds`. The condition is tried again
---whenever the core has news.
---@generic T
---@param seconds number
---@param condition fun(): T
---@return T?
return function(seconds, condition)
  local deadline = core.loop.clock() + seconds
  while true do
    local result = condition()
    local left = deadline - core.loop.clock()
    if result or left <= 0 then
      return result or nil
    end
    core.loop.wait(left)
  end
end
