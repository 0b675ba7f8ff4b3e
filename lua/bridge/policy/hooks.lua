-- What stands between the core and a policy's hooks. The core calls these by name.

local native = require "bridge.policy.native"
local source = require "bridge.policy.source"
local values = require "bridge.policy.values"

local hooks = {}

---@type table<table, { status: integer, message: string }>
local refusals = setmetatable({}, { __mode = "k" })
local has_refused = false

---The `refuse` of the policy language.
---@param status integer
---@param message? string
---@return table
function hooks.refuse(status, message)
  local handle = {}
  refusals[handle] = {
    status = values.status(status, "a refusal's status"),
    message = values.text(message or "The policy refused this request.", "a refusal's message"),
  }
  has_refused = true
  return handle
end

---@param hook function
---@param ... any
---@return any result
---@return any second
local function call(hook, ...)
  local ok, result, second = pcall(hook, ...)
  if not ok then
    error(type(result) == "string" and source.with_names(result) or result, 0)
  end
  return result, second
end

---@param hook function
---@param request table
---@return integer? status
---@return string? message
function hooks.check(hook, request)
  has_refused = false
  local result, second = call(hook, request)
  if result == nil and second ~= nil then -- Lua's usual way to fail must not allow
    error("a check refuses with refuse(...) or false, not with nil and a message", 0)
  elseif result == nil or result == true then
    if has_refused then
      error("it called refuse() but did not return the result", 0)
    end
    return nil
  end
  local refusal = refusals[result or hooks.refuse(403)]
  if not refusal then
    error("a check returns refuse(...), a boolean or nothing, not a " .. type(result), 0)
  end
  return refusal.status, refusal.message
end

---@param hook function
---@param request table
---@return string
function hooks.span(hook, request)
  return values.text((call(hook, request)), "a span's name")
end

local replacement_fields = values.fields {
  status = values.integer(200, 599),
  headers = values.table,
  body = values.text,
  json = values.hook, -- so that the response itself can be returned
}

---@param hook function
---@param request table
---@param status integer
---@param headers table<string, string>
---@param read_body fun(for_json: boolean): string
---@return integer? status of a replacement
---@return string[]? headers names and values in turn
---@return string? body
function hooks.after(hook, request, status, headers, read_body)
  local response = setmetatable({ status = status, headers = headers }, {
    __index = function(self, key)
      return key == "body" and rawset(self, key, read_body(false)).body or nil
    end,
  })
  function response.json()
    return native.json.decode(read_body(true))
  end
  local result = call(hook, request, response)
  local refusal = refusals[result]
  if result == nil then
    return nil
  elseif refusal then
    local text = native.json.encode { error = refusal.message, code = "refused_by_policy" }
    return refusal.status, { "content-type", "application/json" }, text
  end
  local replacement, lines = replacement_fields(result, "what an after hook returns"), {}
  for name, value in pairs(replacement.headers or response.headers) do
    lines[#lines + 1] = values.header_name(name, "a header's name")
    lines[#lines + 1] = values.header_value(value, "the header " .. name)
  end
  return replacement.status or status, lines, replacement.body or read_body(false)
end

---@param body string
---@param content_type string
---@return any
---@return string? problem
function hooks.read_json(body, content_type)
  -- An API that honours another charset would read other text than the hook does.
  for charset in content_type:lower():gmatch 'charset%s*=%s*"?([^;" ]*)' do
    if charset ~= "utf-8" then
      return nil, "The request's JSON body must be UTF-8."
    end
  end
  local value, problem = native.json.decode(body)
  return value, problem and ("The request's body cannot be read as JSON: %s."):format(problem)
end

---@param text string
---@return string
local function decode_form(text)
  return (
    text:gsub("+", " "):gsub("%%(%x%x)", function(digits)
      return string.char(tonumber(digits, 16))
    end)
  )
end

---@param text string
---@return table<string, string|string[]>
function hooks.read_query(text)
  local query = {}
  for pair in text:gmatch "[^&]+" do
    local name, value = pair:match "^([^=]*)=?(.*)$"
    name, value = decode_form(name), decode_form(value)
    local earlier = query[name]
    if type(earlier) == "table" then
      earlier[#earlier + 1] = value
    else
      query[name] = earlier and { earlier, value } or value
    end
  end
  return query
end

return hooks
