-- Keeps a run to `--var models=a,b` and to `--var tokens=N`, for any model's API. All policies of a
-- run spend from the same count.
--
-- A call is charged the most that it could cost before it is sent, and the charge is put right when
-- the API reports what it used. So many calls at once cannot pass the budget together, and a call
-- that is left early, or reports nothing, is not free.

local BYTES_PER_TOKEN = 3
local OUTPUT_TOKENS = 128000 -- for a call that sets no limit of its own
local SPENT = "tokens spent"

local listed, written = var("models", ""), var("tokens", "")
local limit = written:find "^%d+$" and math.tointeger(tonumber(written))
if written ~= "" and not limit then
  error "--var tokens takes a whole number, such as 2000000"
end

local models = {}
for name in listed:gmatch "[^,%s]+" do
  models[name] = true
end

-- The part of the count that calls under way may still give back.
local reserved = 0

---How to read one API's calls. `usage` gets the same `notes` with each message of a call.
---@class budget.Api
---@field members? string[] that the next two read, at any depth
---@field models? fun(request: table, body: table): any[] by default, the body's `model`
---@field most_output? fun(body: table): any, any the limit of each answer, and how many are asked for
---@field usage? fun(message: table, notes: table): any, boolean? the tokens so far, and whether that is all

---@param value any
---@return integer?
local function count_of(value)
  return math.type(value) == "integer" and value >= 0 and math.min(value, 1 << 30) or nil
end

---@param request table
---@param tokens integer
---@param is_open boolean
local function charge(request, tokens, is_open)
  state[SPENT] = (state[SPENT] or 0) + tokens - request.charged
  reserved = reserved + (is_open and tokens or 0) - (request.is_open and request.charged or 0)
  request.charged, request.is_open = tokens, is_open
end

---Servers that are written in Go take "Model" for "model", and know a third way to write k and s.
---@param body any
---@param members string[]
---@return boolean
local function has_ambiguous_name(body, members)
  if type(body) ~= "table" then
    return false
  end
  local spellings = {}
  for _, name in ipairs(members) do
    spellings[name:lower()] = name
  end
  for name, value in pairs(body) do
    local folded = tostring(name):lower():gsub("\u{212A}", "k"):gsub("\u{17F}", "s")
    local is_read = spellings[folded] or math.type(name)
    if (spellings[folded] or name) ~= name or is_read and has_ambiguous_name(value, members) then
      return true
    end
    spellings[folded] = name
  end
  return false
end

---@param api budget.Api
---@param request table
---@return any
local function check(api, request)
  local body = request.json()
  request.charged, request.is_open, request.usage = 0, false, {}
  if type(body) ~= "table" or body == null then
    return refuse(400, "The body must be a JSON object.")
  end
  if has_ambiguous_name(body, api.members or {}) then
    return refuse(400, "The name of a member of the body differs only in case from another's.")
  end
  local named = api.models and api.models(request, body) or { body.model or false }
  for _, name in ipairs(next(models) and named or {}) do
    if not models[name] then
      return refuse(403, "This run may use only these models: " .. listed)
    end
  end
  if not (limit and api.usage) then
    return
  end
  local spent = state[SPENT] or 0
  if spent - reserved >= limit then
    return refuse(402, ("This run has spent its %d tokens."):format(limit))
  elseif spent >= limit then
    return refuse(429, "Calls under way may spend the last of this run's tokens. Wait for them.")
  end
  local each, answers = 0, 1
  if api.most_output then
    each, answers = api.most_output(body)
  end
  if answers ~= nil and answers ~= null and not count_of(answers) then
    return refuse(400, "The number of answers must be a whole number.")
  end
  local is_bounded = not api.most_output or (count_of(each) or 0) > 0
  local output = (is_bounded and count_of(each) or OUTPUT_TOKENS)
    * math.max(count_of(answers) or 1, 1)
  charge(request, #request.body // BYTES_PER_TOKEN + output, true)
end

---@param api budget.Api
---@param request table
---@param message any
---@param is_whole boolean
local function note_usage(api, request, message, is_whole)
  if type(message) == "table" and message ~= null then
    local tokens, is_last = api.usage(message, request.usage)
    if count_of(tokens) and (is_whole or is_last) then
      charge(request, tokens, false)
    elseif count_of(tokens) and tokens > request.charged then
      charge(request, tokens, request.is_open)
    end
  end
end

---Adds the hooks that are needed to a rule's options. With neither var there are none.
---@param api budget.Api
---@param options? table
---@return table options
return function(api, options)
  options = options or {}
  if next(models) or limit and api.usage then
    function options.check(request)
      return check(api, request)
    end
  end
  if limit and api.usage then
    function options.event(request, event)
      if event.data:find("usage", 1, true) then
        note_usage(api, request, event.json(), false)
      end
    end
    function options.after(request, response)
      if response.status >= 400 then
        charge(request, 0, false)
      else
        note_usage(api, request, response.json(), true)
      end
    end
    function options.finally(request, was_sent)
      charge(request, was_sent and request.charged or 0, false)
    end
  end
  return options
end
