local core = require "bridge.core"
local environment = require "bridge.environment"
local exit = require "bridge.cli.exit"
local policies = require "bridge.cli.policies"
local service = require "bridge.cli.service"
local wait = require "bridge.wait"

local GRACE_SECONDS = 3

---@param given bridge.Arguments
---@param loaded bridge.Policy[]
---@return table<string, string>
local function base_environment(given, loaded)
  local ours = environment.without_secrets(loaded)
  local variables = environment.scrubbed(ours)
  for _, policy in ipairs(loaded) do
    for _, name in ipairs(policy.summary.pass) do
      variables[name] = ours[name]
    end
  end
  for _, setting in ipairs(given.env) do
    local name, value = setting:match "^([^=]+)=(.*)$"
    if not name and os.getenv(setting) and not ours[setting] then
      exit.with(exit.USAGE, "--env %s would give the agent a policy's secret", setting)
    end
    variables[name or setting] = value or ours[setting]
  end
  return variables
end

---@param given bridge.Arguments
---@return integer
return function(given)
  exit.unless(exit.USAGE, given[1], 'run needs a command after "--"')
  if given.sandbox ~= "none" then
    exit.with(
      exit.FAILED,
      "this build has no local sandbox; --sandbox none runs the command unconfined"
    )
  end
  local signals = service.trap_signals()
  local loaded = policies.load(given)
  local variables = base_environment(given, loaded)
  local doors <close> = service.new_doors()
  service.open_doors(doors, loaded, given)
  for _, door in ipairs(doors) do
    for name, value in pairs(door:variables()) do
      variables[name] = value
    end
  end
  for _, name in ipairs(given.unset) do
    variables[name] = nil
  end
  service.announce(given["ready-file"], doors[1])

  local argv = table.move(given, 1, #given, 1, {})
  local command <close>, problem, name =
    core.process.start { argv = argv, env = environment.as_list(variables), fds = { 0, 1, 2 } }
  if not command then
    return exit.with(name == "ENOENT" and 127 or 126, "%s: %s", argv[1], problem)
  end
  local reason = wait(math.huge, function()
    return command:exit() or signals:handle(doors) or doors:failure()
  end)
  if not command:exit() then
    command:signal(type(reason) == "number" and reason or core.loop.signals.TERM)
    wait(GRACE_SECONDS, function()
      return command:exit()
    end)
  end
  exit.unless(exit.FAILED, type(reason) ~= "string", tostring(reason))
  local ended = command:exit() or { signal = core.loop.signals.KILL }
  return ended.code or (128 + ended.signal)
end
