-- The few entries of an index that a run's start needs: submodules, files that git is told not to
-- look at, and .gitignore files.
--
-- git can only list them among all the others, which for 200,000 files takes a quarter of the time
-- of `git status`. So the usual formats are read here, as gitformat-index(5) describes them.

local core = require "bridge.core"
local index = require "bridge.git.index"

---@class bridge.git.Notable
---@field submodules string[]
---@field unwatched string[]
---@field ignore_files string[]

local MAX_BYTES = 256 << 20
local HASH_BYTES = 20
local FIXED_BYTES = 42 + HASH_BYTES -- of an entry, before its name
local ASSUMED, EXTENDED, LENGTH, SKIPPED = 0x8000, 0x4000, 0xfff, 0x4000
local SUBMODULE_TYPE = 0xe0 -- the third byte of its mode
local DOT = ("."):byte()

---Raises if the text is cut short. With longer hashes, an entry's name does not end where it should.
---@param text string
---@return bridge.git.Notable? notable none for a format that is left to git
local function parse(text)
  local signature, version, count, at = string.unpack(">c4I4I4", text)
  if signature ~= "DIRC" or version < 2 or version > 3 then
    return nil
  end
  local notable, unpack, byte =
    { submodules = {}, unwatched = {}, ignore_files = {} }, string.unpack, string.byte
  for _ = 1, count do
    -- This runs for every file, and byte has no format to read as unpack has.
    local high, low = byte(text, at + FIXED_BYTES - 2, at + FIXED_BYTES - 1)
    local is_submodule, flags = byte(text, at + 26) == SUBMODULE_TYPE, high << 8 | low
    local name_at, length = at + FIXED_BYTES + (flags & EXTENDED ~= 0 and 2 or 0), flags & LENGTH
    local after = name_at + length
    if length == LENGTH or byte(text, after) ~= 0 then
      return nil
    end
    if is_submodule or flags & (ASSUMED | EXTENDED) ~= 0 or byte(text, after - 10) == DOT then
      local name = text:sub(name_at, after - 1)
      local is_skipped = flags & EXTENDED ~= 0 and unpack(">I2", text, name_at - 2) & SKIPPED ~= 0
      notable.submodules[#notable.submodules + 1] = is_submodule and name or nil
      notable.unwatched[#notable.unwatched + 1] = (is_skipped or flags & ASSUMED ~= 0) and name
        or nil
      notable.ignore_files[#notable.ignore_files + 1] = ("/" .. name):find "/%.gitignore$" and name
        or nil
    end
    at = at + ((after - at + 8) & ~7)
  end
  while at + HASH_BYTES <= #text do
    local extension, size = unpack(">c4I4", text, at)
    if not extension:find "^%u" then -- it changes what the entries mean
      return nil
    end
    at = at + 8 + size
  end
  return at + HASH_BYTES == #text + 1 and notable or nil
end

---@param git bridge.Git on the index's store
---@return bridge.git.Notable notable empty if there is no index that git can read
return function(git)
  local ok, notable =
    pcall(parse, core.system.read_file(git.store .. "/index", MAX_BYTES, true) or "")
  if ok and notable then
    return notable
  end
  local listing = core.system.status(git.store .. "/index") and git:try(index.LIST) or ""
  notable = {
    submodules = index.find(listing, "160000 ", "^. 160000 "),
    unwatched = {},
    ignore_files = index.find(listing, ".gitignore\0", "[\t/]%.gitignore$"),
  }
  for _, tag in ipairs { "h", "s", "S" } do
    index.find(listing, "\0" .. tag, "^" .. tag, notable.unwatched)
  end
  return notable
end
