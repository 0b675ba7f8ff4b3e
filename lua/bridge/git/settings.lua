-- git's settings: reading and writing them, and finding the files that they make git run or obey.

local core = require "bridge.core"
local failure = require "bridge.git.failure"
local paths = require "bridge.util.paths"

---@alias bridge.git.Setting { key: string, value: string, file: string? }

---What git would run or obey at a path. If that is missing, an empty `stand_in` must hold its place.
---@alias bridge.git.Obeyed { path: string, stand_in: "file"|"folder"|nil }

local settings = {}

local MAX_FILES, MAX_HOOK_BYTES = 256, 64 << 10

---@param text string
---@return table<string, true>
local function set_of(text)
  local set = {}
  for word in text:gmatch "%S+" do
    set[word] = true
  end
  return set
end

-- By the last part of their keys.
local COMMANDS = set_of [[
  alternaterefscommand askpass browser cccmd clean cmd command defaultkeycommand difffilter driver
  editor external fsmonitor gitproxy headercmd helper packobjectshook pager path process program
  receivepack sendmailcmd smtpserver smudge sshcommand textconv tocmd tunnel update uploadpack]]
local FILES = set_of [[
  allowedsignersfile attributesfile excludesfile orderfile revocationfile sslcainfo sslcapath
  template templatedir]]
local SCRIPT_SUFFIXES = set_of "sh bash py js cjs mjs pl rb lua"

---@param git bridge.Git
---@param ... string options of git config
---@return bridge.git.Setting[] settings as far as git can read them
---@return string? error
function settings.list(git, ...)
  local list = {}
  local output, problem = git:try { "config", "--list", "-z", "--show-origin", ... }
  for origin, entry in output:gmatch "([^%z]*)%z([^%z]*)%z" do
    local key, value = entry:match "^([^\n]*)\n(.*)$"
    list[#list + 1] =
      { key = key or entry, value = value or "true", file = origin:match "^file:(.*)" }
  end
  return list, problem
end

---@param all bridge.git.Setting[]
---@param key string
---@return string? value the last, unless that is empty
function settings.value_of(all, key)
  local value
  for _, setting in ipairs(all) do
    value = setting.key == key and setting.value or value
  end
  return value ~= "" and value or nil
end

---Adds the user's name and address, from the environment or else from their settings.
---@param list bridge.git.Setting[]
---@param all bridge.git.Setting[] the user's
---@return { name: string, email: string }? identity if both are known
function settings.add_identity(list, all)
  local name = os.getenv "GIT_AUTHOR_NAME" or settings.value_of(all, "user.name")
  local email = os.getenv "GIT_AUTHOR_EMAIL"
    or settings.value_of(all, "user.email")
    or os.getenv "EMAIL"
  list[#list + 1] = name and { key = "user.name", value = name }
  list[#list + 1] = email and { key = "user.email", value = email }
  return name and email and { name = name, email = email }
end

---@param list bridge.git.Setting[]
---@return string text of a file
function settings.format(list)
  local lines = {}
  ---@param text string
  ---@return string
  local function quote(text)
    return '"' .. text:gsub('["\\]', "\\%0"):gsub("\n", "\\n") .. '"'
  end
  for index, setting in ipairs(list) do
    local section, part, name = setting.key:match "^([^.]+)(.*)%.([^.]+)$"
    part = part ~= "" and " " .. quote(part:sub(2)) or ""
    lines[index] = ("[%s%s]\n\t%s = %s\n"):format(section, part, name, quote(setting.value))
  end
  return table.concat(lines)
end

---@param named string as a setting has it
---@param folder string where a relative one starts
---@return string
function settings.expand(named, folder)
  local user, rest = named:match "^~([^/]*)(.*)$"
  local home = user == "" and os.getenv "HOME"
  if user and user ~= "" then
    local users = "\n" .. (core.system.read_file("/etc/passwd", 16 << 20, true) or "")
    home = users:match("\n" .. user:gsub("%p", "%%%0") .. ":[^:]*:%d*:%d*:[^:]*:([^:\n]*)")
  end
  return paths.join(folder, home and home .. rest or named)
end

---One of the user's files that git reads with no setting to name it.
---@param name "config"|"ignore"|"attributes"
---@return string
function settings.user_file(name)
  local base = os.getenv "XDG_CONFIG_HOME"
  return settings.expand((base and base ~= "" and base or "~/.config") .. "/git/" .. name, "/")
end

---Adds what the settings include. A condition is no excuse, because an agent may bring it about.
---@param git bridge.Git
---@param list bridge.git.Setting[] added to
---@param obeyed bridge.git.Obeyed[] added to
local function add_includes(git, list, obeyed)
  local seen, count = {}, 0
  for _, setting in ipairs(list) do
    if setting.key == "include.path" or setting.key:find "^includeif%..*%.path$" then
      local path = settings.expand(setting.value, paths.parent(setting.file or "/") or "/")
      local real = paths.resolve(path)
      obeyed[#obeyed + 1] = { path = path, stand_in = "file" }
      if not seen[real] and core.system.kind(real) == "file" then
        seen[real], count = true, count + 1
        if count > MAX_FILES then
          failure.raise("git's settings include over %d files", MAX_FILES)
        end
        local more = settings.list(git, "--no-includes", "--file", path)
        table.move(more, 1, #more, #list + 1, list)
      end
    end
  end
end

---The words of a shell command that may be paths. What follows a variable is taken as relative too.
---@param command string
---@return string[]
local function words_of(command)
  local words = {}
  command = command:gsub("%${?HOME}?", "~"):gsub('%$[%w_]+"?/', "./"):gsub('[)}`]"?/', " ./")
  for word in command:gmatch "[^%s\"'`;|&<>()=!%z]+" do
    words[#words + 1] = word
  end
  for _, quoted in command:gmatch "([\"'])([^\n%z]-)%1" do
    words[#words + 1] = quoted
  end
  return words
end

---@param word string
---@return boolean
local function is_script(word)
  return SCRIPT_SUFFIXES[word:match "%.(%a+)$"] == true
end

---@param setting bridge.git.Setting
---@param top string
---@param obeyed bridge.git.Obeyed[] added to
local function add_command(setting, top, obeyed)
  local whole = settings.expand(setting.value, top)
  local words = core.system.kind(whole) == "file" and { whole } or words_of(setting.value)
  for index, word in ipairs(words) do
    local path = settings.expand(word, top)
    local kind = core.system.kind(path)
    -- An alias runs only when it is asked for, and most projects lack the script that it names.
    local is_program = not setting.key:find "^alias%."
      and word:find "^[%w~./_][%w./_+@-]*$"
      and (index == 1 and word:find "/" or index > 1 and is_script(word))
    if kind == "file" or is_program then
      obeyed[#obeyed + 1] = { path = path, stand_in = "folder" }
    end
  end
end

---A folder of hooks, what its links lead to, and the scripts that its hooks name.
---@param folder string
---@param top string
---@param obeyed bridge.git.Obeyed[] added to
local function add_hooks(folder, top, obeyed)
  obeyed[#obeyed + 1] = { path = folder, stand_in = "folder" }
  for _, name in ipairs(core.system.list_folder(folder) or {}) do
    if not name:find "%." then
      local hook = folder .. "/" .. name
      obeyed[#obeyed + 1] = { path = hook, stand_in = "folder" }
      local text = core.system.read_file(hook, MAX_HOOK_BYTES, true) or ""
      for _, word in ipairs(words_of((("\n" .. text):gsub("\n[ \t]*#[^\n]*", "")))) do
        local path = settings.expand(word, top)
        local kind, mode = core.system.status(path)
        if kind == "file" and (is_script(word) or mode & tonumber("100", 8) ~= 0) then
          obeyed[#obeyed + 1] = { path = path }
        end
      end
    end
  end
  -- Hook managers keep stubs in a folder "_", which run the hooks beside that folder.
  local above = folder:match "^(.+)/_/*$"
  if above and paths.resolve(above) ~= top then
    add_hooks(above, top, obeyed)
  end
end

---@param list bridge.git.Setting[]
---@param top string where relative paths start
---@param obeyed bridge.git.Obeyed[] added to
local function add_named(list, top, obeyed)
  for _, setting in ipairs(list) do
    local key, value, last = setting.key, setting.value, setting.key:match "[^.]*$"
    if value == "" or key:find "^include" then
      goto next
    elseif key == "core.hookspath" then
      add_hooks(settings.expand(value, top), top, obeyed)
    elseif FILES[last] then
      local stand_in = last == "templatedir" and "folder"
        or last == "attributesfile" and "file"
        or nil
      obeyed[#obeyed + 1] = { path = settings.expand(value, top), stand_in = stand_in }
    elseif key:find "^alias%." then
      add_command({ key = key, value = value:match "^!(.*)" or "" }, top, obeyed)
    elseif COMMANDS[last] or key:find "^pager%." then
      add_command(setting, top, obeyed)
    end
    ::next::
  end
end

---The user's and the system's settings, and what they name whatever the repository.
---@param git bridge.Git
---@return bridge.git.Setting[]
---@return bridge.git.Obeyed[]
function settings.of_user(git)
  local list, obeyed = settings.list(git:with { as_user = true }, "--no-includes"), {}
  for _, named in pairs {
    os.getenv "GIT_CONFIG_GLOBAL",
    os.getenv "GIT_CONFIG_SYSTEM",
    "/etc/gitconfig",
    "~/.gitconfig",
    settings.user_file "config",
  } do
    obeyed[#obeyed + 1] = { path = settings.expand(named, "/"), stand_in = "file" }
  end
  obeyed[#obeyed + 1] = { path = settings.user_file "attributes" }
  obeyed[#obeyed + 1] = { path = settings.user_file "ignore" }
  for _, setting in ipairs(list) do
    obeyed[#obeyed + 1] = setting.file and { path = setting.file }
  end
  add_includes(git, list, obeyed)
  add_named(list, "/", obeyed)
  return list, obeyed
end

---What git runs or obeys in one repository, besides its stores.
---@param git bridge.Git
---@param found bridge.Repository
---@param of_user bridge.git.Setting[]
---@return bridge.git.Obeyed[]
---@return string[] remotes the paths that it may push to, and so run hooks in
function settings.of_repository(git, found, of_user)
  local list, obeyed, remotes = {}, {}, {}
  for _, file in ipairs { found.common .. "/config", found.own .. "/config.worktree" } do
    obeyed[#obeyed + 1] = core.system.status(file) and { path = file, stand_in = "file" } or nil
    if core.system.kind(file) == "file" then
      local more = settings.list(git, "--no-includes", "--file", file)
      table.move(more, 1, #more, #list + 1, list)
    end
  end
  add_includes(git, list, obeyed)
  add_named(of_user, found.top, obeyed)
  add_named(list, found.top, obeyed)
  if core.system.status(found.common .. "/hooks") then
    add_hooks(found.common .. "/hooks", found.top, obeyed)
  end
  for _, name in ipairs { "info", "info/attributes", "modules", "objects", "refs", "worktrees" } do
    obeyed[#obeyed + 1] = { path = found.common .. "/" .. name }
  end
  for _, setting in ipairs(list) do
    if setting.key:find "^remote%..*url$" then
      remotes[#remotes + 1] =
        core.system.real_path(settings.expand(setting.value:gsub("^file://", ""), found.top))
    end
  end
  return obeyed, remotes
end

return settings
