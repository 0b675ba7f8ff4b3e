-- What holds on every provider. spec.support.stage says how a provider is described.

local busted = require "busted"
local new_stage = require "spec.support.stage"

return function(provider)
  --- A case that is one script, given a scene and an agent in a sandbox of its own.
  local function agent_case(name, body, options)
    busted.it(name, function()
      local stage <close> = new_stage(provider)
      stage:script(function(scene)
        local box <close> = assert(scene:open())
        body(scene, scene:admit(box), box)
        assert(box:close())
      end, options)
    end)
  end

  busted.describe("the provider " .. provider.name, function()
    for _, topic in ipairs { "commands", "stdio", "endings", "agents" } do
      require("spec.conformance." .. topic)(provider, agent_case)
    end
    if provider.confines then
      require "spec.conformance.reach"(provider)
    end
  end)
end
