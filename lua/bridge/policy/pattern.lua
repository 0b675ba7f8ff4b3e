-- Turns "GET|POST /api/{verb:a|b}/{id}" into methods and routes, one route for each alternative.

local native = require "bridge.policy.native"
local source = require "bridge.policy.source"
local suggest = require "bridge.suggest"

local fail = source.fail

local MAX_ROUTES = 1024
local MAX_SEGMENTS = 128

---One segment. csrc/policy/routes.h says what the fields mean.
---@class bridge.Part
---@field open? boolean
---@field rest? boolean
---@field prefix? string
---@field suffix? string
---@field raw_prefix? string
---@field raw_suffix? string
---@field name? string
---@field name_start? integer
---@field name_end? integer
---@field shape string equal for parts that match the same segments

---@class bridge.Route
---@field parts bridge.Part[]
---@field trailing_slash boolean
---@field shape string
---@field methods string[] its rule's, until another rule takes some; shared, so never changed

---@param text string
---@return string
local function decode(text)
  if text:find "[{}]" then
    fail("a segment has one {parameter} at most, and its braces must pair up")
  elseif text:find("*", 1, true) then
    fail("there is no * in a path: write {name} for one segment, or {name...} for the rest")
  elseif text:gsub("%%%x%x", ""):find("%", 1, true) then
    fail("the path has a bad percent escape; a literal %% is %%25")
  end
  text = text:gsub("%%(%x%x)", function(digits)
    return string.char(tonumber(digits, 16))
  end)
  if text:find "[%c/\\]" then
    fail("the path has a backslash, a control character or an encoded slash")
  end
  return text
end

---How a client spells what the rule has written: its escapes stay, and a space or an accent gets one.
---@param text string
---@return string
local function encode(text)
  return (
    text:gsub("[^%w%%._~!$&'()*+,;=:@-]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
  )
end

---@param written string
---@return string decoded
---@return string raw
local function spellings(written)
  if written:find "^[%w._-]*$" then
    return written, written
  end
  return decode(written), encode(written)
end

---@param written string
---@return bridge.Part
local function literal(written)
  local text, raw = spellings(written)
  if text == "" or text == "." or text == ".." then
    fail "the path has an empty segment or a dot segment"
  end
  return { prefix = text, raw_prefix = raw, shape = "=" .. text:lower() }
end

---@param segment string
---@return bridge.Part[] alternatives
local function parse_segment(segment)
  if segment:find "^%w[%w._-]*$" then
    return { { prefix = segment, raw_prefix = segment, shape = "=" .. segment:lower() } }
  end
  local before, inside, after = segment:match "^([^{]*){([^{}]*)}(.*)$"
  local foreign = segment:match "^:(%a.*)" or segment:match "^<(.+)>$" or before == "$" and inside
  if foreign then
    fail("write a parameter as {%s}, not %s", foreign, segment)
  elseif not inside then
    return { literal(segment) }
  end
  local prefix, raw_prefix = spellings(before)
  local suffix, raw_suffix = spellings(after)
  local name, form = inside:match "^([%a_][%w_]*)(.*)$"
  local parts = {}
  if form == "" then
    parts[1] = {
      open = true,
      prefix = prefix,
      suffix = suffix,
      raw_prefix = raw_prefix,
      raw_suffix = raw_suffix,
      shape = ("?%s\n%s"):format(prefix, suffix):lower(),
    }
  elseif form == "..." and prefix .. suffix == "" then
    parts[1] = { rest = true, shape = "*" }
  elseif form and form:find "^:." then
    for choice in form:sub(2):gmatch "[^|]*" do
      if choice == "" or choice:find "[%s%[%]\\+]" then
        fail('the choices in {%s} must be plain words between "|"', inside)
      end
      parts[#parts + 1] = literal(before .. choice .. after)
    end
  else
    fail("{%s} is none of {name}, {name:a|b} and, as a whole last segment, {name...}", inside)
  end
  for _, part in ipairs(parts) do
    part.name, part.name_start, part.name_end = name, #prefix, #suffix
  end
  return parts
end

---@param text string
---@return string[] sorted
local function parse_methods(text)
  local set, list = {}, {}
  for method in text:gmatch "[^|]*" do
    if not native.methods[method] then
      fail('unknown method "%s"%s', method, suggest(method, native.methods))
    end
    set[method] = true
  end
  set.HEAD = set.HEAD or set.GET
  for method in pairs(set) do
    list[#list + 1] = method
  end
  table.sort(list)
  return list
end

---Rules repeat the same few segments and methods, and what is parsed is never changed.
---@generic T
---@param parse fun(text: string): T
---@return table<string, T>
local function remembered(parse)
  return setmetatable({}, {
    __index = function(known, text)
      known[text] = parse(text)
      return known[text]
    end,
  })
end

local segments, method_lists = remembered(parse_segment), remembered(parse_methods)

---@param path string with no trailing slash
---@return bridge.Part[][] alternatives of each segment
---@return integer combinations
local function parse_path(path)
  local choices, combinations, names, ended = {}, 1, {}, false
  for segment in path:gmatch "/([^/]*)" do
    local alternatives = segments[segment]
    local name = alternatives[1].name
    if ended then
      fail "{name...} must be the last segment"
    elseif names[name] then
      fail("the parameter {%s} appears twice", name)
    elseif name then
      names[name] = true
    end
    ended = alternatives[1].rest or false
    choices[#choices + 1], combinations = alternatives, combinations * #alternatives
    if combinations > MAX_ROUTES or #choices > MAX_SEGMENTS then
      fail(
        "a rule has at most %d segments and %d combinations of choices",
        MAX_SEGMENTS,
        MAX_ROUTES
      )
    end
  end
  return choices, combinations
end

---@param choices bridge.Part[][]
---@param number integer from 0; its digits, in the base of each segment, pick the alternatives
---@return bridge.Part[] parts
---@return string shape
local function combine(choices, number)
  local parts, shapes = { table.unpack(choices) }, { table.unpack(choices) } ---@type any[], any[] at their full size
  for index = #choices, 1, -1 do
    local alternatives = choices[index]
    local part = alternatives[number % #alternatives + 1]
    parts[index], shapes[index], number = part, part.shape, number // #alternatives
  end
  return parts, table.concat(shapes, "/")
end

---A rule with one of these looks right and matches nothing, which would let a deny fail silently.
---@param text string
local function check_characters(text)
  local length = utf8.len(text)
  if not length then
    fail "the rule is not UTF-8; save the file as UTF-8"
  elseif length == #text then
    return
  end
  for _, code in utf8.codes(text) do
    if code == 0xA0 or code == 0xAD or code == 0xFEFF or (code >= 0x2000 and code <= 0x206F) then
      fail("the rule has the invisible or typographic character U+%04X; retype it", code)
    end
  end
end

---@param text string
---@return string path
---@return bridge.Route[] routes
return function(text)
  check_characters(text)
  local methods, path = text:match "^%s*(%S+)%s+(/%S*)%s*$"
  if not methods then
    fail('a rule is methods and a path, such as "GET|POST /api/items/{id}", not %q', text)
  elseif path:find("?", 1, true) or path:find("#", 1, true) then
    fail "a rule names a path alone; look at the query in a check hook"
  end
  local ends_in_slash = path:sub(-1) == "/"
  local choices, combinations = parse_path(ends_in_slash and path:sub(1, -2) or path)
  local routes = {}
  for number = 1, combinations do
    local parts, shape = combine(choices, number - 1)
    routes[number] = {
      parts = parts,
      shape = shape,
      trailing_slash = ends_in_slash and path ~= "/",
      methods = method_lists[methods],
    }
  end
  return path, routes
end
