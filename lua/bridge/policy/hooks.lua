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
---@param request table
---@return any
local function call(hook, request)
  local ok, result = pcall(hook, request)
  if not ok then
    error(type(result) == "string" and source.with_names(result) or result, 0)
  end
  return result
end

---@param hook function
---@param request table
---@return integer? status
---@return string? message
function hooks.check(hook, request)
  has_refused = false
  local result = call(hook, request)
  if result == nil or result == true then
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
  return values.text(call(hook, request), "a span's name")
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
