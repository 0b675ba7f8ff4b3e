-- How each model API names its model, bounds its answer and reports its usage. Each function here
-- adds the hooks of `library "budget"` to a rule's options:
--
--   local calls = library "model-calls"
--   allow("POST /v1/messages", calls.anthropic { repeatable = true })

local budget = library "budget"

---@param value any
---@return table
local function object(value)
  return type(value) == "table" and value ~= null and value or {}
end

---Of the members that may say the same thing, the largest. One that is no number above 0 is returned
---instead, since a server may read it as a larger one, or as no limit.
---@param objects table[]
---@param names string[]
---@return any
local function largest(objects, names)
  local most
  for _, members in ipairs(objects) do
    for _, name in ipairs(names) do
      local value = members[name]
      if math.type(value) == "integer" and value > 0 then
        most = math.max(most or 0, value)
      elseif value ~= nil and value ~= null then
        return value
      end
    end
  end
  return most
end

local ANTHROPIC_COUNTS =
  { "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens" }

---@param request table
---@return any[]
local function model_in_path(request)
  return { request.params.model }
end

---A tool or a fallback can name a model of its own.
---@param _ table
---@param body table
---@return any[]
local function models_in_body(_, body)
  local named = { body.model or false }
  for _, list in ipairs { object(body.tools), object(body.fallbacks) } do
    for _, item in ipairs(list) do
      named[#named + 1] = object(item).model
    end
  end
  return named
end

---@type table<string, budget.Api>
local apis = { free = {}, gemini_free = { models = model_in_path } }

apis.anthropic = {
  members = { "model", "tools", "fallbacks", "max_tokens" },
  models = models_in_body,
  most_output = function(body)
    return body.max_tokens
  end,
  -- Each event gives some of the counts, as totals so far.
  usage = function(message, counts)
    local usage, total = object(message.usage or object(message.message).usage), nil
    for _, name in ipairs(ANTHROPIC_COUNTS) do
      counts[name] = math.type(usage[name]) == "integer" and usage[name] or counts[name]
      total = counts[name] and (total or 0) + counts[name] or total
    end
    return total, message.type == "message_delta"
  end,
}

apis.openai = {
  members = {
    "model",
    "tools",
    "fallbacks",
    "max_output_tokens",
    "max_completion_tokens",
    "max_tokens",
    "n",
  },
  models = models_in_body,
  most_output = function(body)
    return largest({ body }, { "max_output_tokens", "max_completion_tokens", "max_tokens" }), body.n
  end,
  usage = function(message)
    return object(message.usage or object(message.response).usage).total_tokens, true
  end,
}

apis.gemini = {
  members = { "generationConfig", "generation_config", "candidateCount", "candidate_count" },
  models = model_in_path,
  -- Thinking is not within maxOutputTokens on every model, so the default stands.
  most_output = function(body)
    local configs = { object(body.generationConfig), object(body.generation_config) }
    return nil, largest(configs, { "candidateCount", "candidate_count" })
  end,
  usage = function(message)
    local last = object(message[#message] or message) -- a stream with no alt=sse is a list
    local is_over = object(object(last.candidates)[1]).finishReason ~= nil
    return object(last.usageMetadata).totalTokenCount, is_over
  end,
}

local calls = {}
for name, api in pairs(apis) do
  calls[name] = function(options)
    return budget(api, options)
  end
end
return calls
