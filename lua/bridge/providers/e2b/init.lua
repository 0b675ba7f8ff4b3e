-- The E2B provider: a lease, and envd as the shell that bridge.providers.remote starts its guest on.

local Remote = require "bridge.providers.remote"
local background = require "bridge.background"
local config = require "bridge.providers.e2b.config"
local control = require "bridge.providers.remote.control"
local core = require "bridge.core"
local environment = require "bridge.environment"
local execution = require "bridge.providers.e2b.execution"
local lease = require "bridge.lease"
local wait = require "bridge.wait"

-- A run renews its lease, so this is all that a killed bridge can cost.
local RUN_LIFETIME_SECONDS = 300
local TAIL_BYTES = 4 << 20
local BACKLOG_BYTES = 1 << 20
local MAX_OPEN_CALLS = 64

---@class bridge.EnvdCommand: bridge.ShellCommand
---@field process bridge.EnvdProcess
---@field read fun(name: string): string
local Command = {}
Command.__index = Command

---@return bridge.ShellResult?
function Command:result()
  local process, exit = self.process, self.process.exit or { code = 255 }
  local code = exit.code or (128 + exit.signal)
  return process.over
      and {
        code = code,
        stdout = self.read "stdout",
        stderr = process.problem or self.read "stderr",
      }
    or nil
end

function Command:close()
  local process = self.process
  background.start(function()
    if not process.exit then
      process:signal "KILL"
    end
    process:detach "it was closed"
  end)
end

---@class bridge.EnvdShell: bridge.Shell
---@field lease bridge.Lease
local Shell = { login = execution.LOGIN }
Shell.__index = Shell

---@param on_stdout? fun(bytes: string)
---@return bridge.EnvdCommand
function Shell:spawn(on_stdout)
  local gather, read = execution.gather(TAIL_BYTES)
  local command = { argv = { "/bin/sh" }, cwd = self.lease.metadata.remoteCwd, stdin = true }
  local process = self.lease.envd:start(command, function(name, bytes)
    if on_stdout and name == "stdout" then
      return on_stdout(bytes)
    end
    gather(name, bytes)
  end)
  return setmetatable({ process = process, read = read }, Command)
end

---@param script string
---@return bridge.ShellCommand?
---@return string? error
function Shell:start(script)
  -- envd is the sandbox's, and the queue starts commands for as long as they seem to work.
  if self.lease.envd.open_calls >= MAX_OPEN_CALLS then
    return nil, ("envd has left %d calls unanswered"):format(MAX_OPEN_CALLS)
  end
  local command = self:spawn()
  command.process:feed(script)
  return command
end

---@param input_fd integer
---@param output_fd integer
---@return bridge.ShellCommand
function Shell:start_on(input_fd, output_fd)
  local input = assert(core.stream.open(assert(core.system.duplicate(input_fd))))
  local output = assert(core.stream.open(assert(core.system.duplicate(output_fd))))
  local is_open = true
  local command = self:spawn(function(bytes)
    wait(math.huge, function()
      return not is_open or output:backlog() < BACKLOG_BYTES
    end)
    if is_open then
      output:write(bytes)
    end
  end)
  local process = command.process
  background.start(function()
    repeat
      local bytes, ended
      wait(math.huge, function()
        bytes, ended = input:take()
        return bytes ~= "" or ended or process.over
      end)
      local _, problem = process:write(bytes)
      -- Those bytes may or may not have arrived. The stream's own end usually tells more.
      if problem and not wait(1, function()
        return process.over
      end) then
        process:detach(problem)
      end
    until ended or process.over
    process:close_input()
    input:close()
  end)
  background.start(function()
    wait(math.huge, function()
      return process.over and output:backlog() == 0
    end)
    is_open = false
    output:close()
  end)
  return command
end

---@class bridge.E2bPlace: bridge.Remote
---@field lease bridge.Lease
---@field must_release boolean
---@field undertaker? bridge.core.Process
---@field lifeline? integer the pipe that the undertaker waits on
local Place = setmetatable({}, { __index = Remote })
Place.__index = Place

---@param agent bridge.Agent
---@param job bridge.Job
---@return bridge.Running?
---@return string? error
---@return bridge.Fault?
function Place:start(agent, job)
  local problem = config.find_key(self.lease.settings, job.env)
  if problem then
    return nil, problem, "spec"
  end
  return Remote.start(self, agent, job)
end

---@return string?
function Place:failure()
  local failure = Remote.failure(self)
  return failure and self.lease.envd.gone or failure
end

---A shell here waits for the end of a pipe that only bridge holds, and then runs `bridge lease`.
---@param program string bridge's executable
function Place:release_if_killed(program)
  if not self.must_release then
    return
  end
  local held, variables = self.lease, {}
  for name, value in pairs(core.system.environment()) do
    variables[name] = (name:find "^E2B_" or name:find "^SSL_CERT_") and value or nil
  end
  local action = held.settings.reuse and "release --reuse" or "destroy"
  local script = ('read -r line; exec "$0" lease %s "$1" --sandbox e2b >/dev/null 2>&1'):format(
    action
  )
  local theirs, ours = assert(core.system.pipe())
  self.lifeline = ours
  self.undertaker = core.process.start {
    argv = { "/bin/sh", "-c", script, program, held.id },
    env = environment.as_list(variables),
    fds = { theirs, "pipe", "pipe" },
    own_group = true,
  }
  core.system.close(theirs)
end

---@return string? error
function Place:close()
  local held, state, problem = self.lease, nil, nil
  background.chores[self] = nil
  Remote.close(self)
  if self.must_release then
    state, problem = held:release()
  else
    held.envd:wind_down()
  end
  if state == "stopped" then
    core.system.log("the sandbox is paused; use it again with --lease " .. held.id)
  end
  if self.undertaker then
    self.undertaker:close()
  end
  if self.lifeline then
    core.system.close(self.lifeline)
  end
  self.must_release, self.undertaker, self.lifeline = false, nil, nil
  return problem
end

---The queue takes a failed command for a passing fault, and would go on trying.
---@param place bridge.E2bPlace
---@return number
local function notice_loss(place)
  local gone, connection = place.lease.envd.gone, place.connection
  if gone and connection and not connection.link:status().failure then
    connection.link:fail(gone)
  end
  return math.huge
end

---@param spec bridge.SandboxSpec
---@return bridge.Place?
---@return string? error
---@return bridge.Fault?
function Place.open(spec)
  local shell = setmetatable({ timeout = control.timeout(spec) }, Shell)
  local place, problem, fault = Remote.open(shell, spec)
  if not place then
    return nil, problem, fault
  end
  local options = { lifetime = spec.lifetime or RUN_LIFETIME_SECONDS, reuse = spec.reuse == true }
  for key in pairs(config.fields) do
    options[key] = spec[key] or options[key]
  end
  local held, cause
  if spec.lease then
    held, problem, cause = lease.resume(spec.lease, options)
  else
    held, problem, cause = lease.acquire(options)
  end
  if not held then
    return nil, problem, cause == "spec" and "spec" or "host"
  end
  held:keep_until(function() end)
  ---@cast place bridge.E2bPlace
  -- A named sandbox is left as it was found. Left running, one that was paused would soon expire.
  local reuse = spec.reuse or held.was_paused == true
  held.settings.reuse = reuse
  shell.lease, place.lease, place.must_release = held, held, not spec.lease or reuse
  background.chores[place] = notice_loss
  return (setmetatable(place, Place))
end

return Place
