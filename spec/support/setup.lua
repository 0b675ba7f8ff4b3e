-- Runs once, before any spec. busted forgets what a spec's file has required, and a second load of
-- luv would bring a second event loop.

local busted = require "busted"
local uv = require "luv"

local loop = require "spec.support.loop"

-- luv crashes at exit if a handle is still open or closing.
busted.subscribe({ "exit" }, function()
  uv.walk(loop.close)
  uv.run()
  return nil, true
end)

return true
