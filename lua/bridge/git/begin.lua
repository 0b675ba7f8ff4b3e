-- The start of a run with `commit`: the checkpoint, and the agent's copies of the stores.

local changes = require "bridge.git.changes"
local copy = require "bridge.git.copy"
local core = require "bridge.core"
local disk = require "bridge.git.disk"
local failure = require "bridge.git.failure"
local find_notable = require "bridge.git.notable"
local ignores = require "bridge.git.ignores"
local index = require "bridge.git.index"
local operation = require "bridge.git.operation"
local paths = require "bridge.util.paths"
local refs = require "bridge.git.refs"
local repository = require "bridge.git.repository"
local settings = require "bridge.git.settings"
local trees = require "bridge.git.tree"

---@class bridge.git.Start
---@field checkpoint bridge.Checkpoint
---@field reach bridge.Reach
---@field protection bridge.Protection
---@field is_remote boolean the agent is on another machine, so it needs no copies here
---@field own_paths string[] bridge's, which no checkpoint holds
---@field earlier? bridge.Checkpoint whose saved files need not be read again
---@field others bridge.git.Search[] of the runs here that have not ended
---@field identity? { name: string, email: string } set here
---@field rules table<bridge.git.Tree, string> what the user ignores, besides .gitignore

---@param top string
---@param list string[]
---@return string[] names of those that lie in it
local function names_in(top, list)
  local names = {}
  for _, path in ipairs(list) do
    names[#names + 1] = path ~= top and paths.within(path, top) and path:sub(#top + 2) or nil
  end
  return names
end

---@param map table<string, any>
---@param wanted any
---@return string[] in order
local function keys_with(map, wanted)
  local keys = {}
  for key, value in pairs(map) do
    keys[#keys + 1] = value == wanted and key or nil
  end
  table.sort(keys)
  return keys
end

---@param start bridge.git.Start
---@param top string
---@return bridge.Repository? found only if the agent may see its store
local function find_repository(start, top)
  local found = repository.at(top)
  start.protection:add_repository(found)
  return found
      and repository.is_whole(found)
      and repository.owns_store(found) ~= "no"
      and start.reach:shows(found.common)
      and found
    or nil
end

---@param search bridge.git.Search
---@param path string
---@return boolean
local function can_write(search, path)
  local is_writable = false
  for _, folder in ipairs(search.writable) do
    is_writable = is_writable or paths.within(path, folder)
  end
  for skipped in pairs(search.skipped) do
    is_writable = is_writable and not paths.within(path, skipped)
  end
  return is_writable
end

---Two working trees of one store cannot each have a copy of it, and a copy would show what is hidden.
---@param start bridge.git.Start
---@param found bridge.Repository
---@return boolean
local function can_copy(start, found)
  for _, other in ipairs(start.checkpoint.trees) do
    if other.refs and other.repository.common == found.common then
      return false
    end
  end
  for _, other in ipairs(start.others) do
    if can_write(other, found.common) then -- links there would steer what bridge writes
      core.system.log(
        ("another run can write %s, so it is read-only in this one"):format(found.common)
      )
      return false
    end
  end
  return not names_in(found.common, keys_with(start.reach.marks, "hide"))[1]
    and core.system.status(found.common .. "/objects") == "folder"
end

---@param start bridge.git.Start
---@param top string
---@return bridge.git.Saved?
local function find_saved(start, top)
  for _, tree in ipairs(start.earlier and start.earlier.trees or {}) do
    if tree.top == top then
      return { files = tree.after or tree.before, folder = tree.folder }
    end
  end
end

---Adds a working tree, and then those that lie in it.
---@param start bridge.git.Start
---@param top string
local function add_tree(start, top)
  local git, found = assert(start.protection.git):with {}, find_repository(start, top)
  git.seconds = nil
  local all =
    settings.list(git:with { as_user = true, store = found and found.own, top = found and top })
  if settings.value_of(all, "extensions.refstorage") == "reftable" then
    failure.raise(
      '%s keeps its refs in a reftable; convert it with "git refs migrate --ref-format=files"',
      top
    )
  end
  local identity = settings.add_identity(all, all)
  start.identity = start.identity or identity
  ---@type bridge.git.Tree
  ---@diagnostic disable-next-line: missing-fields
  local tree = {
    top = top,
    repository = found,
    objects = found and found.common .. "/objects",
    format = trees.format_of(found and all or {}),
    omitted = {},
    nested = {},
    guarded = {},
  }
  for position, name in ipairs(names_in(top, start.own_paths)) do
    tree.omitted[position] = ignores.exactly(name)
  end
  start.checkpoint:add(tree, git)
  if found then
    index.copy(found.own, tree.folder .. "/index", { shares = "" }) -- git never writes one in place
    disk.copy(found.common .. "/shallow", tree.folder .. "/shallow")
    if can_copy(start, found) then
      tree.refs = refs.read(trees.users_git(tree), found.own, found.common)
      tree.applied = refs.copy(tree.refs)
      operation.copy(found.own, tree.folder .. "/operation")
    end
    if tree.refs and not start.is_remote then
      copy.make(tree, all)
    end
  end
  local named = settings.value_of(all, "core.excludesfile")
  start.rules[tree] = ignores.join {
    named and settings.expand(named, top) or settings.user_file "ignore",
    found and found.common .. "/info/exclude",
  }
  local notable = found and start.protection.notable[top] or find_notable(tree.git)
  changes.record_first(tree, notable, start.rules[tree], find_saved(start, top))
  for _, name in ipairs(notable.submodules) do
    tree.nested[name] = disk.holds(top, name .. "/.git") or nil
  end
  for _, name in ipairs(keys_with(tree.nested, true)) do
    add_tree(start, top .. "/" .. name)
  end
end

---@param tree bridge.git.Tree
---@param obeyed string[]
---@return string[] names of those that this tree's commits could hold, also in the trees inside it
local function find_guarded(tree, obeyed)
  local guarded = {}
  for _, name in ipairs(names_in(tree.top, obeyed)) do
    guarded[#guarded + 1] = not ("/" .. name .. "/"):find "/%.git/" and name or nil
  end
  return guarded
end

---@param start bridge.git.Start
local function arrange_reach(start)
  local checkpoint, reach = start.checkpoint, start.reach
  start.protection:apply(reach)
  local hidden, obeyed = keys_with(reach.marks, "hide"), keys_with(start.protection.obeyed, true)
  for _, tree in ipairs(checkpoint.trees) do
    if tree.has_copy then
      tree.guarded = find_guarded(tree, obeyed)
      copy.leave_out(tree, start.rules[tree], names_in(tree.top, hidden))
      copy.mount(tree, reach)
    end
  end
  checkpoint.search = start.protection:plan_search(reach)
end

---@param start bridge.git.Start with a new checkpoint
return function(start)
  add_tree(start, start.checkpoint.root)
  arrange_reach(start)
end
