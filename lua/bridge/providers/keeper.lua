-- Starts a job under a keeper. csrc/main/launcher.c reads the plan.

local core = require "bridge.core"
local find_guest = require "bridge.guest"
local wait = require "bridge.wait"

local keeper = {}

local START_SECONDS = 45

---@param job bridge.Job
---@param cwd string
---@param confinement string[] more words of the plan
---@return string
function keeper.write_plan(job, cwd, confinement)
  local words = {
    "cwd",
    cwd,
    "grace",
    job.grace_ms,
    "timeout",
    job.timeout_ms,
    job.terminal and "terminal" or nil,
  }
  for _, word in ipairs(job.argv) do
    words[#words + 1] = "arg\0" .. word
  end
  for name, value in pairs(job.env) do
    words[#words + 1] = value and ("env\0%s=%s"):format(name, value) or nil
  end
  return table.concat(table.move(confinement, 1, #confinement, #words + 1, words), "\0") .. "\0"
end

---Closes the launch if it fails to start.
---@param process bridge.core.Launch
---@return bridge.core.Launch?
---@return string? error
---@return bridge.Fault|"namespaces"|nil fault the last if the host refuses them
function keeper.await_start(process)
  local status = wait(START_SECONDS, function()
    local now = process:status()
    return (now.started or now.over) and now
  end) or { failure = "the sandbox did not start within 45 s" }
  if status.started then
    return process
  end
  process:close()
  return nil,
    status.failure or "the keeper ended before it started the command",
    status.namespaces_refused and "namespaces" or "host"
end

---On this machine.
---@param job bridge.Job
---@param cwd string
---@param confinement string[]
---@return bridge.core.Launch?
---@return string? error
---@return bridge.Fault|"namespaces"|nil fault
function keeper.start(job, cwd, confinement)
  local guest, problem = find_guest()
  if not guest then
    return nil, problem, "host"
  end
  local spec = setmetatable(
    { guest = guest, plan = keeper.write_plan(job, cwd, confinement) },
    { __index = job }
  )
  local process, name
  process, problem, name = core.launch.start(spec)
  if name == "EISDIR" then
    return nil, "stdin, stdout or stderr is a folder, which would lead out of the sandbox", "spec"
  elseif not process then
    return nil, ("cannot start %s: %s"):format(guest, problem), "host"
  end
  return keeper.await_start(process)
end

return keeper
