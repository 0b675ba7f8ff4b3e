-- Describes a topic once for each transport. Its specs share one relay, and each gets an API with
-- no record and the echoing handler.

local bridge = require "spec.support.bridge"
local busted = require "busted"
local fake_api = require "spec.support.api"

--- `define(world)` writes the specs, which use `world.api` and `world.relay`. `extra` is that of
--- bridge.serve.
return function(topic, extra, define)
  for _, transport in ipairs(bridge.TRANSPORTS) do
    busted.describe(("%s, on %s,"):format(topic, transport), function()
      local world, echo = { transport = transport }, nil

      busted.lazy_setup(function()
        world.api = fake_api()
        world.relay = bridge.serve { upstream = world.api, transport = transport, extra = extra }
        echo = world.api.handler
      end)

      busted.before_each(function()
        world.api.requests, world.api.handler = {}, echo
      end)

      busted.lazy_teardown(function()
        world.api:close()
        world.relay:close()
      end)

      define(world)
    end)
  end
end
