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

---What every launch gets. Reach may put its own over them.
---@return bridge.Mount[]
local function system_mounts()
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
  return mounts
end

---A mount point cannot be renamed, but the folders above it can, unless they are mount points too.
---@param reach bridge.Reach
---@param list string[] marked paths, outermost first
---@return bridge.Mount[] outermost first
local function mounts_of(reach, list)
  local mounts, mounted = {}, {}
  ---@param folder string
  ---@param root string
  local function pin(folder, root)
    if folder ~= root and not mounted[folder] then
      pin(paths.parent(folder) --[[@as string]], root)
      mounts[#mounts + 1], mounted[folder] =
        { kind = "write", source = folder, target = folder }, true
    end
  end
  for _, path in ipairs(list) do
    local access, above = reach.marks[path], paths.parent(path) --[[@as string]]
    local outer, root = reach:access(above)
    if outer == "write" then
      pin(above, root --[[@as string]])
    end
    if outer == "write" or access ~= outer and (access ~= "hide" or outer) then
      mounts[#mounts + 1] = { kind = access, source = path, target = path }
    end
  end
  return mounts
end

local GRANTS = {
  read = "read",
  write = "write",
  scratch = "write",
  proc = "read",
  device = "device",
  terminals = "device",
}

---@param words string[] added to
---@param mounts bridge.Mount[]
local function add_mounts(words, mounts)
  for _, mount in ipairs(mounts) do
    local kind, target = mount.kind, mount.target
    words[#words + 1] = "mount\0" .. kind .. "\0" .. (mount.source or "") .. "\0" .. target
    words[#words + 1] = GRANTS[kind] and "grant\0" .. GRANTS[kind] .. "\0" .. target
  end
end

---The part of a plan in namespaces that no agent, policy or command changes. Those add only new
---paths, and paths in writable folders, so this is all that lies outside such folders.
---@param reach bridge.Reach
---@return string[] words
---@return table<string, true> settled the paths that they cover
function plan.begin_namespaces(reach)
  local words, settled, list = { "tier", "namespaces", "grant", "list", "/" }, {}, {}
  for _, path in ipairs(reach:sorted()) do
    local _, outer = reach:access(paths.parent(path))
    if reach.marks[path] ~= "write" and (not outer or settled[outer]) then
      list[#list + 1], settled[path] = path, true
    end
  end
  add_mounts(words, system_mounts())
  add_mounts(words, mounts_of(reach, list))
  return words, settled
end

---@param words string[] added to
---@param settled table<string, true>
---@param reach bridge.Reach
---@param job bridge.Job
---@param cwd string
---@param home string? a folder to make in the private /tmp
function plan.finish_namespaces(words, settled, reach, job, cwd, home)
  add_command(reach, job, cwd)
  local mounts = mounts_of(reach, reach:sorted(settled))
  mounts[#mounts + 1] = home and { kind = "folder", target = home }
  for path, text in pairs(reach.links) do
    if not (reach:access(path) or system.device_links[path] or paths.within(path, "/proc")) then
      mounts[#mounts + 1] = { kind = "link", source = text, target = path }
    end
  end
  add_mounts(words, mounts)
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
