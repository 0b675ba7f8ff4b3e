-- Reach: what may be read, what may be written, and what is hidden. The nearest marked ancestor of
-- a real path decides.

local core = require "bridge.core"
local paths = require "bridge.paths"
local system = require "bridge.providers.local.system"

---@alias bridge.Access "read"|"write"|"hide"

---@class bridge.Reach
---@field marks table<string, bridge.Access>
local Reach = {}
Reach.__index = Reach

---@param marks? table<string, bridge.Access> copied
---@return bridge.Reach
function Reach.new(marks)
  local reach = setmetatable({ marks = {} }, Reach)
  for path, access in pairs(marks or {}) do
    reach.marks[path] = access
  end
  return reach
end

---@param path string?
---@return bridge.Access? access
---@return string? marked the path that decides
function Reach:access(path)
  while path and not self.marks[path] do
    path = paths.parent(path)
  end
  return self.marks[path], path
end

---@param path string?
---@return boolean
function Reach:shows(path)
  local access = self:access(path)
  return access == "read" or access == "write"
end

---Keeps the agent from changing a path, if it could.
---@param path string
function Reach:protect(path)
  if self:access(path) == "write" then
    self.marks[path] = "read"
  end
end

---@param path string
function Reach:hide(path)
  if self:shows(path) then
    self.marks[path] = "hide"
  end
end

---Outermost first.
---@return string[]
function Reach:sorted()
  local list = {}
  for path in pairs(self.marks) do
    list[#list + 1] = path
  end
  table.sort(list, function(a, b)
    return #a < #b or (#a == #b and a < b)
  end)
  return list
end

---A link that an agent can replace leads wherever the agent likes, by the next launch.
---@param named string
---@return string? problem
function Reach:check_links(named)
  local _, links = paths.resolve(named)
  for _, link in ipairs(links) do
    if self:access(link) == "write" then
      return ("%s leads through the link %s, which the agent could replace; name the real path"):format(
        named,
        link
      )
    end
  end
end

---@param path string
---@return string? problem
function Reach.check_breadth(path)
  local home = os.getenv "HOME"
  for _, vital in ipairs {
    "/",
    "/proc",
    "/sys",
    "/dev",
    "/run",
    home and home:find "^/" and (paths.resolve(home)) or nil,
  } do
    if
      paths.within(vital, path)
      or (paths.within(path, vital) and (vital == "/proc" or vital == "/sys"))
    then
      return ("%s is too much to give an agent, because of %s; name a project's folder"):format(
        path,
        vital
      )
    end
  end
end

---@param named string
---@param verb string
---@return string? real
---@return string? problem
local function find(named, verb)
  local real = paths.resolve(named)
  local exists, problem = core.system.kind(real)
  if not exists then
    return nil, ("cannot %s %s: %s"):format(verb, named, problem)
  end
  problem = verb ~= "hide" and Reach.check_breadth(real) or nil
  return not problem and real or nil, problem
end

---@param reach bridge.Reach
---@param spec bridge.SandboxSpec
---@return string? problem
local function mark_hidden(reach, spec)
  local hidden = {}
  for _, named in ipairs(spec.hide or {}) do
    local real, problem = find(named, "hide")
    if not real then
      return problem
    end
    hidden[#hidden + 1] = real
    for _, store in ipairs(paths.git_stores(real)) do
      hidden[#hidden + 1] = core.system.kind(store) and store or nil
    end
  end
  local before = Reach.new(reach.marks)
  for _, real in ipairs(hidden) do
    if before.marks[real] then
      return ("%s is both hidden and within reach"):format(real)
    end
    reach.marks[real] = "hide"
  end
  for _, named in ipairs(spec.expose or {}) do
    local real = paths.resolve(named)
    local problem = paths.check_exposure(real, hidden) or Reach.check_breadth(real)
    if problem then
      return problem
    end
    reach.marks[real] = before:access(real) or "read"
  end
end

---Hooks in .git run outside the sandbox, the next time that the user runs git.
---@param reach bridge.Reach
---@param folders string[]
---@return string? problem
local function protect_repositories(reach, folders)
  for _, folder in ipairs(folders) do
    local git = paths.join(folder, ".git")
    if core.system.kind(git) and not reach.marks[git] then
      local problem = reach:check_links(git)
      if problem then
        return problem
      end
      reach:protect(git)
    end
  end
end

---@param spec bridge.SandboxSpec
---@return bridge.Reach?
---@return string cwd_or_error
function Reach.from_spec(spec)
  local reach, writable = Reach.new(), {}
  for _, access in ipairs { "read", "write" } do
    for _, named in ipairs(spec[access] or {}) do
      local real, problem = find(named, access)
      if not real then
        return nil, problem --[[@as string]]
      end
      reach.marks[real] = access
      writable[#writable + 1] = access == "write" and real or nil
    end
  end
  local cwd, problem = find(spec.cwd or ".", "work in")
  if not cwd or core.system.kind(cwd) ~= "folder" then
    return nil, problem or ("cannot work in %s: it is not a folder"):format(cwd)
  end
  for _, path in ipairs { cwd, table.unpack(system.folders) } do
    if core.system.kind(path) and not core.system.read_link(path) then
      reach.marks[path] = reach:access(path) or "read"
    end
  end
  problem = mark_hidden(reach, spec) or protect_repositories(reach, { cwd, table.unpack(writable) })
  for _, list in ipairs {
    { spec.cwd },
    spec.read or {},
    spec.write or {},
    spec.hide or {},
    spec.expose or {},
  } do
    for _, named in ipairs(list) do
      problem = problem or reach:check_links(named)
    end
  end
  return not problem and reach or nil, problem or cwd
end

return Reach
