-- The provider behind --via: any command that gives a POSIX shell reading stdin. It only moves
-- bytes; bridge.providers.remote does the rest.

local Remote = require "bridge.providers.remote"
local control = require "bridge.providers.remote.control"
local core = require "bridge.core"
local environment = require "bridge.environment"

local TAIL_BYTES = 4 << 20
local LAST_OUTPUT_SECONDS = 0.2

---@class bridge.ViaCommand: bridge.ShellCommand
---@field process bridge.core.Process
---@field has_stdout boolean
local Command = {}
Command.__index = Command

---@return bridge.ShellResult?
function Command:result()
  local exit = self.process:exit()
  if not exit then
    return nil
  end
  local stderr, stderr_ended = self.process:output(2)
  local stdout, stdout_ended = "", true
  if self.has_stdout then
    stdout, stdout_ended = self.process:output(1)
  end
  -- A daemon that it left, such as ssh's control master, may hold the outputs for ever.
  self.result_at = self.result_at or core.loop.clock() + LAST_OUTPUT_SECONDS
  if stdout_ended and (stderr_ended or exit.code == 0) or core.loop.clock() >= self.result_at then
    return { code = exit.code or (128 + exit.signal), stdout = stdout, stderr = stderr }
  end
end

---One that has ended by itself may have left the ProxyCommand of ssh's control master in its group.
function Command:close()
  if self.result_at then
    self.process:leave()
  end
  self.process:close()
end

Command.__close = Command.close

---@class bridge.Via: bridge.Shell
---@field via string
local Via = {}
Via.__index = Via

---@param argv string[]
---@param fds (integer|"pipe")[]
---@param input string?
---@return bridge.ViaCommand?
---@return string? error
function Via:spawn(argv, fds, input)
  local variables = self.policies and environment.without_secrets(self.policies)
    or environment.scrubbed(core.system.environment())
  local process, problem = core.process.start {
    argv = argv,
    env = environment.as_list(variables),
    fds = fds,
    input = input,
    tail = TAIL_BYTES,
    own_group = true,
  }
  return process and setmetatable({ process = process, has_stdout = fds[2] == "pipe" }, Command),
    problem
end

---@param script string
---@return bridge.ShellCommand?
---@return string? error
function Via:start(script)
  return self:spawn({ "/bin/sh", "-c", self.via }, { "pipe", "pipe", "pipe" }, script)
end

---@param input integer
---@param output integer
---@return bridge.ShellCommand?
---@return string? error
function Via:start_on(input, output)
  return self:spawn({ "/bin/sh", "-c", self.via }, { input, output, "pipe" })
end

---A shell here waits for the end of a pipe that only bridge holds.
---@param script string
---@return fun() cancel
function Via:run_if_bridge_dies(script)
  local theirs, ours = assert(core.system.pipe())
  local undertaker =
    'read -r line; exec >/dev/null 2>&1; printf %s "$2" | timeout "$3" /bin/sh -c "$1"'
  local command = self:spawn(
    { "/bin/sh", "-c", undertaker, "sh", self.via, script, tostring(self.timeout) },
    { theirs, "pipe", "pipe" }
  )
  core.system.close(theirs)
  if not command then
    core.system.close(ours)
    return function() end
  end
  -- When a script ends without closing its sandbox, this runs before the process's own finaliser.
  local watch = setmetatable({}, {
    __gc = function()
      core.system.close(ours)
      command.process:leave()
    end,
  })
  return function()
    setmetatable(watch, nil)
    command:close()
    core.system.close(ours)
  end
end

return {
  ---@param spec bridge.SandboxSpec
  ---@return bridge.Place?
  ---@return string? error
  ---@return bridge.Fault?
  open = function(spec)
    return Remote.open(setmetatable({ via = spec.via, timeout = control.timeout(spec) }, Via), spec)
  end,
}
