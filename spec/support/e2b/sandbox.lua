-- A sandbox is a home and a temporary folder, a lifetime, and whatever descends from its commands. It confines
-- nothing.

local Command = require "spec.support.e2b.command"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local uv = require "luv"

local MAX_SWEEPS = 20

local Sandbox = {}
Sandbox.__index = Sandbox

local function random_word()
  return ("%x%x"):format(("I5I5"):unpack(uv.random(10)))
end

function Sandbox.new(root, ask, is_secure)
  local id = "i" .. random_word()
  local self = setmetatable({
    id = id,
    folder = root .. "/" .. id,
    home = root .. "/" .. id .. "/home",
    template = ask.templateID,
    metadata = ask.metadata or {},
    variables = ask.envVars or {},
    auto_pause = ask.autoPause,
    token = is_secure and random_word() or nil,
    state = "running",
    started = loop.now(),
    commands = {},
  }, Sandbox)
  files.make_folder(self.home)
  files.make_folder(self.folder .. "/tmp")
  return self
end

--- The processes that carry the sandbox's variable, and their descendants.
function Sandbox:pids()
  local mark, children, found = "E2B_SANDBOX_ID=" .. self.id .. "\0", {}, {}
  for _, name in ipairs(files.list "/proc") do
    local stat = name:find "^%d+$" and files.read("/proc/" .. name .. "/stat")
    local parent = stat and tonumber(stat:match "^.*%) [^Z] (%d+)")
    if parent then
      local is_marked = (files.read("/proc/" .. name .. "/environ") or ""):find(mark, 1, true)
      children[parent] = children[parent] or {}
      table.insert(is_marked and found or children[parent], tonumber(name))
    end
  end
  for _, pid in ipairs(found) do
    local more = children[pid] or {}
    table.move(more, 1, #more, #found + 1, found)
  end
  return found
end

--- Sweeps until nobody is new, because a process may fork meanwhile.
local function signal_all(self, signal)
  local seen = {}
  for _ = 1, MAX_SWEEPS do
    local is_settled = true
    for _, pid in ipairs(self:pids()) do
      if not seen[pid] then
        seen[pid], is_settled = true, false
        uv.kill(pid, signal)
      end
    end
    if is_settled then
      break
    end
  end
  return seen
end

function Sandbox:resolve(path)
  return path:find "^/" and path or self.home .. "/" .. path:gsub("^~/?", "")
end

function Sandbox:start(ask, cwd, deadline)
  local variables, list =
    {
      PATH = "/usr/local/bin:/usr/bin:/bin",
      HOME = self.home,
      TMPDIR = self.folder .. "/tmp",
      USER = "user",
      LOGNAME = "user",
      E2B_SANDBOX_ID = self.id,
    }, {}
  for _, group in ipairs { self.variables, ask.process.envs or {} } do
    for name, value in pairs(group) do
      variables[name] = value
    end
  end
  for name, value in pairs(variables) do
    list[#list + 1] = name .. "=" .. value
  end
  local command = Command.start(ask, list, cwd, deadline)
  self.commands[command.pid] = command
  return command
end

--- A stream that is open at a pause blocks its process's output from then on.
function Sandbox:pause()
  self.state = "paused"
  signal_all(self, "sigstop")
  for _, command in pairs(self.commands) do
    command:tick(loop.now())
    command.has_stale_stream = command.has_stale_stream or next(command.streams) ~= nil
    command:break_streams()
  end
end

function Sandbox:resume()
  self.state, self.started, self.token = "running", loop.now(), self.token and random_word()
  signal_all(self, "sigcont")
end

function Sandbox:kill()
  self.state = "gone"
  for _, command in pairs(self.commands) do
    command:break_streams()
  end
  for pid in pairs(signal_all(self, "sigstop")) do
    uv.kill(pid, "sigkill")
  end
  for _, command in pairs(self.commands) do
    command:signal "sigkill"
  end
  files.remove(self.folder)
end

function Sandbox:tick(now)
  if self.state ~= "running" then
    return
  elseif now >= self.ends and self.auto_pause then
    return self:pause()
  elseif now >= self.ends then
    return self:kill()
  end
  for _, command in pairs(self.commands) do
    if not command.ended_at then
      command:tick(now)
    end
  end
end

return Sandbox
