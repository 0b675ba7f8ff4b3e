-- Leases on E2B sandboxes, which can outlive one run. Failure returns nil, a message and a
-- bridge.Fault, or "expired" for a sandbox that is gone.

local Envd = require "bridge.providers.e2b.envd"
local api = require "bridge.providers.e2b.api"
local background = require "bridge.background"
local config = require "bridge.providers.e2b.config"
local core = require "bridge.core"
local execution = require "bridge.providers.e2b.execution"
local expect = require "bridge.expect"
local wait = require "bridge.wait"

local lease = {}

local WORKSPACE = "paperclip-workspace"
local SETUP_SECONDS = 30
local LONGEST_RENEWAL_SECONDS = 400 -- a call and its retries

---@class bridge.Lease
---@field id string
---@field metadata { provider: "e2b", remoteCwd: string }
---@field ends_by? integer a time of day past which it is never extended
---@field settings bridge.E2bConfig
---@field envd bridge.Envd
---@field package renewing integer calls under way
local Lease = {}
Lease.__index = Lease

---@param options bridge.LeaseOptions?
---@param call string
---@param id? string
---@return bridge.E2bConfig?
---@return string? error
local function read_options(options, call, id)
  expect.fields(options or {}, call, config.fields)
  if id ~= nil and not api.is_id(id) then
    return nil, "a lease's id has only lower-case letters and digits"
  end
  return config.read(options or {})
end

---Makes a folder in the sandbox, by default the lease's own, and returns its path.
---@param path? string relative to the login folder
---@return string?
---@return string? error
function Lease:realize_workspace(path)
  local script = 'mkdir -p -- "$0" && cd -- "$0" && pwd'
  local argv = { "/bin/sh", "-c", script, path or self.metadata.remoteCwd }
  local result, problem =
    execution.run(self.envd, { argv = argv, stdin = false }, nil, SETUP_SECONDS)
  local folder = result and result.code == 0 and result.stdout:match "^(/[^\n%z]*)\n$"
  return folder or nil,
    not folder
        and "cannot make the workspace: " .. (problem or result and result.stderr:sub(-300) or "")
      or nil
end

---@param settings bridge.E2bConfig
---@param id string
---@param sandbox table
---@return bridge.Lease?
---@return string? error
---@return bridge.Fault?
local function set_up(settings, id, sandbox)
  local held =
    setmetatable({ id = id, settings = settings, envd = Envd.new(id), renewing = 0 }, Lease)
  held.envd:learn(settings, sandbox)
  local folder, problem = held:realize_workspace(WORKSPACE)
  if not folder then
    held:destroy()
    return nil, problem, "host"
  end
  held.metadata = { provider = "e2b", remoteCwd = folder }
  return held
end

---@param options? bridge.LeaseOptions
---@return bridge.Lease?
---@return string? error
---@return bridge.Fault?
function lease.acquire(options)
  local settings, problem = read_options(options, "acquire")
  if not settings then
    return nil, problem, "spec"
  end
  local sandbox
  sandbox, problem = api.create(settings, settings.lifetime)
  if not sandbox then
    return nil, problem, "host"
  end
  return set_up(settings, sandbox.sandboxID, sandbox)
end

---@param id string
---@param options? bridge.LeaseOptions
---@return bridge.Lease?
---@return string? error
---@return bridge.Fault|"expired"|nil
function lease.resume(id, options)
  local settings, problem = read_options(options, "resume", id or "")
  if not settings then
    return nil, problem, "spec"
  end
  local sandbox, expired
  sandbox, problem, expired = api.connect(settings, id, settings.lifetime)
  if not sandbox then
    return nil, problem, expired or "host"
  end
  return set_up(settings, id, sandbox)
end

---@param settings bridge.E2bConfig
---@param id string
---@return "stopped"|"destroyed"|nil
---@return string? error
---@return bridge.Fault?
local function release(settings, id)
  local reuse = settings.reuse
  if reuse == nil then
    local metadata = api.inspect(settings, id).json.metadata
    reuse = type(metadata) == "table" and metadata.bridgereuse == "true"
  end
  if reuse then
    local paused, problem = api.pause(settings, id)
    if paused then
      return "stopped"
    end
    core.system.log(problem .. "; killing it instead")
  end
  local killed, problem = api.kill(settings, id)
  return killed and "destroyed", problem, problem and "host"
end

---@param settings bridge.E2bConfig
---@param id string
---@return "destroyed"|"unknown"
local function destroy(settings, id)
  local killed, problem = api.kill(settings, id)
  if not killed then
    core.system.log(problem)
  end
  return killed and "destroyed" or "unknown"
end

for name, action in pairs { release = release, destroy = destroy } do
  ---By id, so that a paused sandbox need not be resumed first.
  ---@param id string
  ---@param options? bridge.LeaseOptions
  ---@return string? state
  ---@return string? error
  ---@return bridge.Fault?
  lease[name] = function(id, options)
    local settings, problem = read_options(options, name, id or "")
    if not settings then
      return nil, problem, "spec"
    end
    return action(settings, id)
  end
end

---Needs no key and no network.
---@return "ok"
function lease.health()
  return "ok"
end

---Leases a sandbox and kills it again, which tries the key, the template and the quota.
---@param options? bridge.LeaseOptions
---@return true?
---@return string? error
function lease.probe(options)
  local held, problem = lease.acquire(options)
  return held and held:destroy() and true, problem
end

---A failure is only logged: the sandbox may well live long enough.
function Lease:extend()
  local seconds =
    math.min(self.settings.lifetime, self.ends_by and self.ends_by - os.time() - 1 or math.huge)
  if seconds < 1 or self.envd.closed then
    return
  end
  self.renewing = self.renewing + 1
  local sandbox, problem, expired = api.connect(self.settings, self.id, seconds)
  self.renewing = self.renewing - 1
  if sandbox then
    self.envd:learn(self.settings, sandbox)
  elseif not expired then
    core.system.log("cannot extend the lease: " .. problem)
  end
end

---Extends the lease at each third of its lifetime, until the condition holds or it is released.
---@param is_done fun(): any
function Lease:keep_until(is_done)
  background.start(function()
    while
      not wait(self.settings.lifetime / 3, function()
        return self.envd.closed or is_done()
      end)
    do
      self:extend()
    end
  end)
end

local execute_fields = {
  argv = expect.list(expect.text),
  cwd = expect.path,
  env = expect.variables,
  stdin = function(value)
    return type(value) ~= "string" and "text" or nil
  end,
  timeout = expect.seconds,
}

---Runs one command after the login profile, with no guest and no door. A daemon that it starts
---lives on; a timeout ends its process group.
---@param spec { argv: string[], cwd?: string, env?: table<string, string>, stdin?: string, timeout?: number }
---@return bridge.ExecutionResult?
---@return string? error
function Lease:execute(spec)
  expect.fields(spec, "execute", execute_fields)
  if not (spec.argv and spec.argv[1]) then
    error("execute: argv must not be empty", 2)
  end
  local result, problem, is_done
  self:extend()
  self:keep_until(function()
    return is_done
  end)
  local command =
    execution.after_login(spec.argv, spec.cwd or self.metadata.remoteCwd, spec.env or {})
  command.stdin = spec.stdin ~= nil
  result, problem = execution.run(self.envd, command, spec.stdin, spec.timeout or math.huge)
  is_done = true
  return result, problem
end

---Pauses a reusable lease and kills any other. A failed pause falls back to a kill.
---@return "stopped"|"destroyed"|nil
---@return string? error
function Lease:release()
  self.envd:close()
  wait(LONGEST_RENEWAL_SECONDS, function()
    return self.renewing == 0 -- one that landed after the pause would resume it
  end)
  return release(self.settings, self.id)
end

---A failure is only logged.
---@return "destroyed"|"unknown"
function Lease:destroy()
  self.envd:close()
  return destroy(self.settings, self.id)
end

Lease.__close = Lease.release

return lease
