-- Puts one working tree on the far side as its checkpoint has it: a commit, the index's changes to
-- that, and the files that differ from the index. Only the objects that are not there yet travel.

local core = require "bridge.core"
local disk = require "bridge.git.disk"
local ignores = require "bridge.git.ignores"
local refs = require "bridge.git.refs"
local scripts = require "bridge.sync.scripts"
local settings = require "bridge.git.settings"
local start_progress = require "bridge.util.progress"
local trees = require "bridge.git.tree"

---A working tree, and its place on the far side.
---@class bridge.sync.Pair
---@field tree bridge.git.Tree
---@field top string
---@field store string
---@field refs? bridge.git.Refs as they were sent
---@field is_unchanged? boolean once the far side has said so

local MERGE_FILES = { "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_MSG" }

-- The settings that go along, with the values that they may have. A URL can hold a password.
local CARRIED = {
  ["^author%."] = { "" },
  ["^branch%..*%.merge$"] = { "^refs/" },
  ["^branch%..*%.remote$"] = { "^[%w_.-]+$" },
  ["^committer%."] = { "" },
  ["^core%.autocrlf$"] = { "" },
  ["^core%.eol$"] = { "" },
  ["^remote%..*%.fetch$"] = { "" },
  ["^remote%..*%.url$"] = { "^https://[^@?]*$", "^ssh://git@[^@]*$", "^git@[^@]*$" },
}

---@param tree bridge.git.Tree
---@return string settings that any store for it needs
local function format_settings(tree)
  local list = { { key = "core.bare", value = "false" } }
  for _, setting in ipairs(tree.format) do
    local is_of_disk = setting.key == "core.filemode" or setting.key == "core.symlinks"
    list[#list + 1] = not is_of_disk and setting or nil
  end
  return settings.format(list)
end

---@param tree bridge.git.Tree
---@return string
local function carried_settings(tree)
  local list, all = {}, settings.list(trees.users_git(tree):with { as_user = true })
  for _, setting in ipairs(all) do
    for key, values in pairs(CARRIED) do
      for _, value in ipairs(setting.key:find(key) and values or {}) do
        list[#list + 1] = setting.value:find(value) and setting or nil
      end
    end
  end
  settings.add_identity(list, all)
  return settings.format(list)
end

---@param lines string[]
---@return string the same for the same lines
local function joined(lines)
  table.sort(lines)
  return table.concat(lines)
end

---@param tree bridge.git.Tree
---@param state bridge.git.Refs
---@param parts table<string, string?> added to
local function add_repository(tree, state, parts)
  local found, commit, lines = assert(tree.repository), refs.head_commit(state), {}
  for name, object in pairs(state.names) do
    lines[#lines + 1] = ("%s %s\n"):format(object, name)
  end
  parts["packed-refs"], parts.commit = joined(lines), commit and commit .. "\n" or ""
  parts.HEAD = (state.head:find "^refs/" and "ref: " or "") .. state.head .. "\n"
  parts.config = format_settings(tree) .. carried_settings(tree)
  parts.stash = state.stash[1] and disk.read(found.common .. "/logs/refs/stash")
  parts.shallow = disk.read(tree.folder .. "/shallow")
  lines = {}
  for line in refs.lines(state, ""):gmatch "%x+\n" do
    lines[#lines + 1] = line
  end
  for _, name in ipairs(MERGE_FILES) do
    parts[name] = disk.read(("%s/operation/%s"):format(tree.folder, name))
    lines[#lines + 1] = name:find "HEAD$" and parts[name] or nil
  end
  parts.tips, lines = joined(lines), {}
  local base = commit or tree.git:run({ "hash-object", "-t", "tree", "--stdin" }):match "%x+"
  local staged =
    tree.git:run { "diff-index", "--cached", "-z", "--raw", "--ita-invisible-in-index", base }
  for mode, object, status, name in staged:gmatch ":%d+ (%d+) %x+ (%x+) (%u)%z([^%z]+)%z" do
    lines[#lines + 1] = ("%s %s\t%s\0"):format(mode, object, name)
    if status == "U" and not parts.unmerged then
      parts.unmerged = tree.git:run { "ls-files", "-z", "--unmerged" }
    end
  end
  parts.staged, lines = table.concat(lines), {}
  for name, file in pairs(tree.before) do
    lines[#lines + 1] = file.now and name .. "\0"
  end
  parts.exact = joined(lines)
end

---@param pair bridge.sync.Pair
---@return table<string, string> parts by name
local function describe(pair)
  local tree, lines, inner = pair.tree, {}, {}
  local parts = { tips = "", commit = "", exclude = disk.read(tree.folder .. "/ignores") or "" }
  for name, file in pairs(tree.before) do
    local version = file.now or file.base and "0 " .. file.base:match " (%x+)"
    lines[#lines + 1] = version and ("%s\t%s\0"):format(version, name)
  end
  for name in pairs(tree.nested) do
    inner[#inner + 1] = "\n" .. ignores.exactly(name)
  end
  parts.files = joined(lines)
  parts.rules = ("%s\n%s%s\n"):format(
    parts.exclude,
    table.concat(tree.omitted, "\n"),
    joined(inner)
  )
  if pair.refs then
    add_repository(tree, pair.refs, parts)
  end
  return parts
end

---@param tree bridge.git.Tree
---@param parts table<string, string>
---@param wanted string[] gets a line for each part's object
---@return string[] words PART=OBJECT
local function store_parts(tree, parts, wanted)
  local words, files = {}, {}
  for name in pairs(parts) do
    words[#words + 1] = name
  end
  table.sort(words)
  for position, name in ipairs(words) do
    files[position] = ("%s/sync/%s"):format(tree.folder, name)
    disk.write(files[position], parts[name])
  end
  local next_object =
    tree.git:run({ "hash-object", "-w", "--no-filters", table.unpack(files) }):gmatch "%x+"
  for position, name in ipairs(words) do
    local object = next_object()
    words[position], wanted[#wanted + 1] = name .. "=" .. object, object .. "\n"
  end
  return words
end

---The far side's word can only make the pack smaller.
---@param tree bridge.git.Tree
---@param wanted string
---@param answer string
---@return string? input for pack-objects, unless nothing is missing
local function plan_pack(tree, wanted, answer)
  local missing, had, lines = {}, {}, {}
  for object, rest in answer:gmatch "(%x+)([^\n]*)\n" do
    missing[object], had[#had + 1] = rest ~= "" or nil, rest == "" and object .. "\n" or nil
  end
  if not next(missing) then
    return nil
  end
  for object in wanted:gmatch "%x+" do
    lines[#lines + 1] = (missing[object] and "" or "^") .. object .. "\n"
  end
  local known = tree.git:run { "cat-file", "--batch-check", input = table.concat(had) }
  for object in known:gmatch "(%x+) commit " do
    lines[#lines + 1] = "^" .. object .. "\n"
  end
  return table.concat(lines)
end

---@param far bridge.sync.Far
---@param tree bridge.git.Tree
---@param slot string
---@param top string on the far side
---@return bridge.sync.Pair
return function(far, tree, slot, top)
  local found, format = tree.repository, format_settings(tree)
  -- A store whose history is cut elsewhere would claim commits whose parents it lacks.
  local kind = table.concat({ top, format, disk.read(tree.folder .. "/shallow") }, "\0")
  local pair =
    { tree = tree, top = top, store = ("%s/%016x"):format(slot, core.system.digest(kind)) }
  pair.refs = tree.refs or found and refs.read(trees.users_git(tree), found.own, found.common)
  local parts = describe(pair)
  local wanted = { parts.tips }
  for _, listing in pairs { parts.files, parts.staged, parts.unmerged } do
    for mode, object in listing:gmatch "(%d+) (%x+)[^%z]*%z" do
      wanted[#wanted + 1] = mode:find "^1[02]" and object .. "\n" or nil
    end
  end
  local words = store_parts(tree, parts, wanted)
  local names = table.concat(wanted)
  local input =
    plan_pack(tree, names, far:run { scripts.ask, pair.store, top, format, input = names })
  local pack = input and tree.folder .. "/sync/pack"
  if pack then
    local _ <close> = start_progress "packing"
    tree.git:run {
      "pack-objects",
      "-q",
      "--revs",
      "--missing=allow-any",
      "--delta-base-offset",
      "--stdout",
      to = pack,
      input = input,
    }
  end
  far:run {
    scripts.place,
    pair.store,
    top,
    pack and "pack" or "none",
    from = pack,
    table.unpack(words),
  }
  disk.remove(tree.folder .. "/sync")
  return pair
end
