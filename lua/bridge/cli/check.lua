local core = require "bridge.core"
local exit = require "bridge.cli.exit"
local loader = require "bridge.loader"
local policies = require "bridge.cli.policies"

---@param given bridge.Arguments
---@return integer
return function(given)
  exit.unless(exit.USAGE, given[1], "check needs a policy: bridge check mine.lua")
  local status = 0
  for _, name in ipairs(given) do
    local policy, problem =
      loader.load(name, { vars = policies.vars(given), lists_routes = given.routes }, false)
    if policy then
      policies.note_shadowing(policy)
      io.stdout:write(given.routes and "" or name .. ": ok\n")
      for _, route in ipairs(policy.summary.routes or {}) do
        io.stdout:write(
          (
            ("%-5s %-6s %s  %s")
              :format(route.verb, route.method, route.path, route.terms)
              :gsub(" +$", "")
          ),
          "\n"
        )
      end
    else
      core.system.log(problem)
      status = exit.USAGE
    end
  end
  return status
end
