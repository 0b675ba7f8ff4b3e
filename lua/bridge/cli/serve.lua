local exit = require "bridge.cli.exit"
local policies = require "bridge.cli.policies"
local service = require "bridge.cli.service"
local wait = require "bridge.wait"

---@param given bridge.Arguments
---@return integer
return function(given)
  exit.unless(exit.USAGE, given.policy[1], "serve needs --policy; try --policy heartbeat.lua")
  local signals = service.trap_signals()
  local doors <close> = service.new_doors()
  service.open_doors(doors, policies.load(given), given)
  for _, door in ipairs(doors) do
    local summary = door.policy.summary
    io.stdout:write(
      ("export %s='%s'\nexport %s='%s'\n"):format(
        summary.url_variable,
        door.url,
        summary.token_variable,
        door.token
      )
    )
  end
  io.stdout:flush()
  service.announce(given["ready-file"], doors[1])
  local reason = wait(math.huge, function()
    return signals:handle(doors) or doors:failure()
  end)
  exit.unless(exit.FAILED, type(reason) == "number", tostring(reason))
  return 0
end
