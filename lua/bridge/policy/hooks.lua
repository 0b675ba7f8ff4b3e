-- What stands between the core and a policy's hooks. The core calls hooks.run in a coroutine.

local messages = require "bridge.policy.messages"
local native = require "bridge.policy.native"
local source = require "bridge.policy.source"
local values = require "bridge.policy.values"

local hooks = {}

---The name of a hook_result_t. What follows it is a status and a message for "refused"; why it
---asks, for a check that has "passed" but wants a person's approval; and for
---"replaced" a text, to which a reply adds a status and its headers' names and values in turn.
---@alias bridge.HookResult "passed"|"refused"|"replaced"|"dropped"|"failed"

---@type table<table, { status: integer, message: string, answer?: table }>
local refusals = setmetatable({}, { __mode = "k" })

---@type table<table, string>
local questions = setmetatable({}, { __mode = "k" })

local reply_fields = values.fields {
  status = values.integer(200, 599),
  headers = values.table,
  body = values.text,
  json = values.hook, -- so that a response itself can be returned
  skew = function() end,
}

---The `refuse` of the policy language.
---@param status integer
---@param message? string
---@param answer? table a reply that the agent's client understands
---@return table
function hooks.refuse(status, message, answer)
  local handle, context = {}, messages.running()
  refusals[handle] = {
    status = values.status(status, "a refusal's status"),
    message = values.text(message or "The policy refused this request.", "a refusal's message"),
    answer = answer and reply_fields(answer, "a refusal's answer"),
  }
  if context then
    context.has_refused = true
  end
  return handle
end

---The `ask` of the policy language.
---@param reason? string
---@return table
function hooks.ask(reason)
  local handle, context = {}, messages.running()
  reason = reason ~= "" and reason or "Its check asks."
  if not context then
    error("ask is for a check to return; on a rule, write ask = true", 2)
  end
  questions[handle], context.has_asked = values.text(reason, "the reason to ask"), true
  return handle
end

---A hook lets through only what it meant to.
---@param context bridge.HookContext
---@return bridge.HookResult
local function pass(context)
  if context.has_refused then
    error("it called refuse() but did not return the result", 0)
  elseif context.has_asked then
    error("it called ask() but did not return the result from a check", 0)
  end
  return "passed"
end

---@param result any what the hook returned
---@param base { status: integer, headers: table<string, string>, body: string } for what that lacks
---@return bridge.HookResult, string, integer, string[]
local function replace_reply(result, base)
  local refusal = refusals[result]
  if questions[result] then
    error("only a check can ask", 0)
  end
  if refusal and refusal.answer then
    return replace_reply(refusal.answer, { status = refusal.status, headers = {}, body = "" })
  elseif refusal then
    local text = native.to_json { error = refusal.message, code = "refused_by_policy" }
    return "replaced", text, refusal.status, { "content-type", "application/json" }
  end
  local reply, lines = reply_fields(result, "what the hook returns"), {}
  for name, value in pairs(reply.headers or base.headers) do
    lines[#lines + 1] = values.header_name(name, "a header's name")
    lines[#lines + 1] = values.header_value(value, "the header " .. name)
  end
  return "replaced", reply.body or base.body, reply.status or base.status, lines
end

---@alias bridge.HookKind fun(context: bridge.HookContext, hook: function, ...: any): bridge.HookResult, any, any, any

---@param context bridge.HookContext
---@param ... any what the check returned
---@return bridge.HookResult, (integer|string)?, string?, any ...
local function judge(context, ...)
  local result, second = ...
  if select("#", ...) == 0 or result == true then
    return pass(context)
  elseif questions[result] then
    pass { has_refused = context.has_refused, parts = context.parts }
    return "passed", questions[result]
  elseif result == nil and second ~= nil then
    error("a check refuses with refuse(...) or false, not with nil and a message", 0)
  end
  local refusal = refusals[result or hooks.refuse(403)]
  if not refusal then
    error("a check returns refuse(...), a boolean or nothing, not a " .. type(result), 0)
  elseif refusal.answer then
    local base = { status = refusal.status, headers = {}, body = "" }
    return "refused",
      refusal.status,
      refusal.message,
      select(2, replace_reply(refusal.answer, base))
  end
  return "refused", refusal.status, refusal.message
end

---One for each hook_kind_t. Each gets the request after the hook, and then what hooks.run does.
---@type table<string, bridge.HookKind>
local kinds = {}

function kinds.check(context, hook, request)
  return judge(context, hook(request))
end

function kinds.repeatable(_, hook, request)
  return hook(request) == true and "passed" or "dropped"
end

function kinds.finally(_, hook, request, was_sent)
  hook(request, was_sent)
  return "passed"
end

function kinds.span(_, hook, request)
  return "replaced", values.text(hook(request), "a span's name")
end

function kinds.after(context, hook, request, status, headers, body)
  local result = hook(request, messages.response(status, headers, body))
  if result == nil then
    return pass(context)
  end
  return replace_reply(result, { status = status, headers = headers, body = body })
end

function kinds.settle(_, hook, request, sent_at)
  rawset(request, "sent_at", sent_at)
  local result = hook(request)
  if result == nil then
    return "passed"
  elseif refusals[result] then
    error("a write that was sent cannot be refused: settle returns a reply, or nothing", 0)
  end
  return replace_reply(result, { status = 200, headers = {}, body = "" })
end

local event_fields = values.fields { data = values.text, name = values.text, json = values.hook }

function kinds.event(context, hook, request, name, data)
  local result = hook(request, { name = name, data = data, json = native.reply_reader(data) })
  if result == nil or result == true then
    return pass(context)
  elseif result == false then
    return "dropped"
  end
  local event = type(result) == "table" and event_fields(result, "what an event hook returns") or {}
  if not event.data or (event.name or name) ~= name then
    error("an event hook returns nothing, false, or { data = TEXT }", 0)
  end
  return "replaced", event.data
end

---@param kind string
---@param request table
---@param context bridge.HookContext
---@param ok boolean
---@param ... any
---@return bridge.HookResult, any, any, any
local function finish(kind, request, context, ok, ...)
  if kind ~= "event" then -- which may want the request's body again at once
    messages.forget(request)
  end
  if ok then
    return ...
  end
  local problem = ...
  return "failed",
    type(problem) == "string" and source.with_names(problem) or problem,
    context.json_problem
end

---@param kind string
---@param hook function
---@param request table with its method, path and params
---@param ... any a reply's status, headers and body; an event's name and data; or a write's time
---@return bridge.HookResult, any, any, any
function hooks.run(kind, hook, request, ...)
  local context = messages.begin(request)
  return finish(kind, request, context, pcall(kinds[kind], context, hook, request, ...))
end

return hooks
