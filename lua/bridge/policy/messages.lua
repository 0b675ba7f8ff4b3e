-- The requests, responses and events that hooks get.

local native = require "bridge.policy.native"

local messages = {}

---What bridge knows of the hook that has a request.
---@class bridge.HookContext
---@field parts table<string, any> of the request, made on first use
---@field has_refused? boolean
---@field has_asked? boolean
---@field json_problem? string why request.json() had no value to give

---@type table<table, bridge.HookContext>
local contexts = setmetatable({}, { __mode = "k" })

---@param status integer
---@param headers table<string, string>
---@param body string
---@return table
function messages.response(status, headers, body)
  return { status = status, headers = headers, body = body, json = native.reply_reader(body) }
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

---@return string? problem
local function why_not_json()
  if native.request_part "partial" then
    return "The request's body is an upload, too long to be read as JSON."
  end
  -- An API that honours another charset would read other text than the hook does.
  local content_type = native.request_part "type"
  if content_type == "application/json" then
    return nil
  end
  for charset in content_type:lower():gmatch 'charset%s*=%s*"?([^;" ]*)' do
    if charset ~= "utf-8" then
      return "The request's JSON body must be UTF-8."
    end
  end
end

---@param request table
---@return bridge.HookContext
local function context_of(request)
  return native.running_request() == request and contexts[request]
    or error("that request is over", 3)
end

---@type table<string, fun(request: table): any>
local part_makers = {}

---@param context bridge.HookContext
---@param name string
---@param request table
---@return any
local function part_of(context, name, request)
  local part = context.parts[name] or part_makers[name](request)
  context.parts[name] = part
  return part
end

function part_makers.headers()
  return native.request_part "headers"
end

function part_makers.body()
  return native.request_part "body"
end

function part_makers.partial()
  return native.request_part "partial" or nil
end

function part_makers.query()
  local query = {}
  for pair in native.request_part("query"):gmatch "[^&]+" do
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

---Only its first call checks the body, and leaves the verdict among the parts.
---@param request table
---@return any
local function read_body(request)
  local context = context_of(request)
  local body, verdict = part_of(context, "body", request), context.parts.json_flaw
  local value, problem = nil, verdict == nil and why_not_json() or verdict
  if not problem then
    value, problem = native.read_json(body, false, verdict == nil)
    problem = problem and ("The request's body cannot be read as JSON: %s."):format(problem)
  end
  context.parts.json_flaw = problem or false
  if problem then
    context.json_problem = problem
    -- The API may read what we cannot, so such a body must not pass for an absent one.
    if body ~= "" then
      error(problem, 0)
    end
  end
  return value
end

function part_makers.json(request)
  return function()
    return read_body(request)
  end
end

local request_metatable = { __metatable = false }

function request_metatable.__index(request, name)
  local context = context_of(request)
  if not part_makers[name] then
    local fields = "method, path, params, query, headers, body, partial and json"
    error(('a request has no "%s"; it has %s'):format(name, fields), 2)
  end
  return part_of(context, name, request)
end

---Call as each hook starts.
---@param request table
---@return bridge.HookContext
function messages.begin(request)
  local context = contexts[request]
  if context then -- of the event before
    context.has_refused, context.has_asked, context.json_problem = nil, nil, nil
    return context
  elseif getmetatable(request) == nil then
    setmetatable(request, request_metatable)
  end
  -- Naming the usual parts gives the table room for them at once.
  context = { parts = { body = nil, json = nil, json_flaw = nil } }
  contexts[request] = context
  return context
end

---Drops the copies that were made of a request's parts.
---@param request table
function messages.forget(request)
  contexts[request] = nil
end

---@return bridge.HookContext? context of the hook that is running
function messages.running()
  return contexts[native.running_request() or false]
end

return messages
