-- Turns reach into the words of a plan: mounts for the namespaces, and grants for Landlock.

local Reach = require "bridge.providers.local.reach"
local core = require "bridge.core"
local paths = require "bridge.paths"
local system = require "bridge.providers.local.system"

local plan = {}

---@class bridge.Mount
---@field kind string
---@field source? string
---@field target string

---Adds the command's own file.
---@param reach bridge.Reach
---@param job bridge.Job
---@param cwd string
local function add_command(reach, job, cwd)
  local program = job.argv[1]
  for folder in (program:find "/" and "." or job.env.PATH or ""):gmatch "[^:]+" do
    local named = paths.join(paths.join(cwd, folder), program)
    local kind, mode = core.system.kind(named)
    if kind == "file" and mode & tonumber("111", 8) ~= 0 then
      reach:add(named)
      return
    end
  end
end

---@param reach bridge.Reach
---@return bridge.Mount[]
local function system_mounts(reach)
  local mounts = {
    { kind = "proc", target = "/proc" },
    { kind = "terminals", target = "/dev/pts" },
    { kind = "scratch", target = "/dev/shm" },
    { kind = "scratch", target = "/tmp" },
  }
  for _, path in ipairs(system.devices) do
    mounts[#mounts + 1] = core.system.kind(path)
        and { kind = "device", source = path, target = path }
      or nil
  end
  for path, text in pairs(system.device_links) do
    mounts[#mounts + 1] = { kind = "link", source = text, target = path }
  end
  for path, text in pairs(reach.links) do
    if not (reach:access(path) or system.device_links[path] or paths.within(path, "/proc")) then
      mounts[#mounts + 1] = { kind = "link", source = text, target = path }
    end
  end
  return mounts
end

---A mount point cannot be renamed, but the folders above it can, unless they are mount points too.
---@param reach bridge.Reach
---@param mounts bridge.Mount[] added to
local function add_reach(reach, mounts)
  local pinned = {}
  for _, path in ipairs(reach:sorted()) do
    local access, above = reach.marks[path], paths.parent(path)
    local outer, root = reach:access(above)
    if
      access ~= outer and (access ~= "hide" or outer) or access == "write" and outer == "write"
    then
      mounts[#mounts + 1] = { kind = access, source = path, target = path }
      while outer == "write" and above and above ~= root and not pinned[above] do
        mounts[#mounts + 1] = { kind = "write", source = above, target = above }
        pinned[above], above = true, paths.parent(above)
      end
    end
  end
end

local GRANTS = {
  read = "read",
  write = "write",
  scratch = "write",
  proc = "read",
  device = "device",
  terminals = "device",
}

---@param reach bridge.Reach
---@param job bridge.Job
---@param cwd string
---@return string[]
function plan.for_namespaces(reach, job, cwd)
  add_command(reach, job, cwd)
  local mounts = system_mounts(reach)
  add_reach(reach, mounts)
  local order = {}
  for index, mount in ipairs(mounts) do
    order[mount] = #mount.target * #mounts + index
  end
  table.sort(mounts, function(a, b)
    return order[a] < order[b]
  end)
  local words = { "tier", "namespaces", "grant", "list", "/" }
  for _, mount in ipairs(mounts) do
    words[#words + 1] = ("mount\0%s\0%s\0%s"):format(mount.kind, mount.source or "", mount.target)
    words[#words + 1] = GRANTS[mount.kind]
      and ("grant\0%s\0%s"):format(GRANTS[mount.kind], mount.target)
  end
  return words
end

---Landlock cannot take rights away inside a writable folder, so this is the reach that it holds.
---@param reach bridge.Reach
---@return bridge.Reach flat
---@return string? nested the first path that has lost its protection
function plan.flatten(reach)
  local flat, nested = Reach.new(), nil
  for _, path in ipairs(reach:sorted()) do
    if flat:access(path) ~= "write" then
      flat.marks[path] = reach.marks[path]
    elseif reach.marks[path] ~= "write" then
      nested = nested or path
    end
  end
  return flat, nested
end

---@param reach bridge.Reach a flat one
---@param job bridge.Job
---@param cwd string
---@return string[]
function plan.for_landlock(reach, job, cwd)
  local words, hidden = { "tier", "landlock", "grant", "read", "/proc" }, {}
  ---@param kind string
  ---@param path string
  local function grant(kind, path)
    words[#words + 1] = ("grant\0%s\0%s"):format(kind, path)
  end
  add_command(reach, job, cwd)
  for path, access in pairs(reach.marks) do
    hidden[#hidden + 1] = access == "hide" and path or nil
  end
  for path, access in pairs(reach.marks) do
    for _, part in ipairs(access ~= "hide" and paths.around(path, hidden) or {}) do
      grant(access, part)
    end
  end
  for _, path in ipairs(system.devices) do
    grant("device", path)
  end
  return words
end

return plan
