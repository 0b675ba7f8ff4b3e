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
---@field methods? string[]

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
---@return bridge.Part
local function literal(written)
  local text = decode(written)
  if text == "" or text == "." or text == ".." then
    fail "the path has an empty segment or a dot segment"
  end
  return { prefix = text, raw_prefix = encode(written), shape = "=" .. text:lower() }
end

---@param segment string
---@return bridge.Part[] alternatives
local function parse_segment(segment)
  local before, inside, after = segment:match "^(.-){([^{}]*)}(.*)$"
  if not inside then
    if segment:find "^:%a" then
      fail("write a parameter as {%s}, not %s", segment:sub(2), segment)
    end
    return { literal(segment) }
  end
  local prefix, suffix = decode(before), decode(after)
  local name, form = inside:match "^([%a_][%w_]*)(.*)$"
  local parts = {}
  if form == "" then
    parts[1] = {
      open = true,
      prefix = prefix,
      suffix = suffix,
      shape = ("?%s\n%s"):format(prefix, suffix):lower(),
    }
    parts[1].raw_prefix, parts[1].raw_suffix = encode(before), encode(after)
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

---Rules repeat the same few segments, and a part is never changed once made.
---@type table<string, bridge.Part[]>
local parsed_segments = {}

---@param text string
---@return table<string, true>
local function parse_methods(text)
  local methods = {}
  for method in text:gmatch "[^|]*" do
    if not native.methods[method] then
      fail('unknown method "%s"%s', method, suggest(method, native.methods))
    end
    methods[method] = true
  end
  methods.HEAD = methods.HEAD or methods.GET
  return methods
end

---@param routes bridge.Route[]
---@param alternatives bridge.Part[]
---@return bridge.Route[]
local function extend(routes, alternatives)
  if #routes * #alternatives > MAX_ROUTES or #routes[1].parts == MAX_SEGMENTS then
    fail("a rule has at most %d segments and %d combinations of choices", MAX_SEGMENTS, MAX_ROUTES)
  end
  local longer = {}
  for _, route in ipairs(routes) do
    for _, part in ipairs(alternatives) do
      local parts = #alternatives == 1 and route.parts or { table.unpack(route.parts) }
      parts[#parts + 1] = part
      longer[#longer + 1] = {
        parts = parts,
        shape = route.shape .. "/" .. part.shape,
        trailing_slash = route.trailing_slash,
      }
    end
  end
  return longer
end

---A rule with one of these looks right and matches nothing, which would let a deny fail silently.
---@param text string
local function check_characters(text)
  if not utf8.len(text) then
    fail "the rule is not UTF-8; save the file as UTF-8"
  end
  for _, code in utf8.codes((text:gsub("[\0-\127]+", ""))) do
    if code == 0xA0 or code == 0xAD or code == 0xFEFF or (code >= 0x2000 and code <= 0x206F) then
      fail("the rule has the invisible or typographic character U+%04X; retype it", code)
    end
  end
end

---@param text string
---@return table<string, true> methods
---@return string path
---@return bridge.Route[] routes
return function(text)
  check_characters(text)
  local methods, path = text:match "^%s*(%S+)%s+(/%S*)%s*$"
  if not methods then
    fail('a rule is methods and a path, such as "GET|POST /api/items/{id}", not %q', text)
  elseif path:find "[?#]" then
    fail "a rule names a path alone; look at the query in a check hook"
  end
  local trailing_slash = #path > 1 and path:find "/$" ~= nil
  local routes = { { parts = {}, shape = "", trailing_slash = trailing_slash } }
  local names, ended = {}, false
  for segment in path:gsub("/$", ""):gmatch "/([^/]*)" do
    local alternatives = parsed_segments[segment] or parse_segment(segment)
    parsed_segments[segment] = alternatives
    local name = alternatives[1].name
    if ended then
      fail "{name...} must be the last segment"
    elseif names[name] then
      fail("the parameter {%s} appears twice", name)
    elseif name then
      names[name] = true
    end
    ended = alternatives[1].rest or false
    routes = extend(routes, alternatives)
  end
  return parse_methods(methods), path, routes
end
