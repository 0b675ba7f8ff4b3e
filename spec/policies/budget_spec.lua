-- --var models and --var tokens, in each model policy.

local cjson = require "cjson"
local testing = require "bridge.testing"

local function events(...)
  local list = {}
  for index, value in ipairs { ... } do
    list[index] = { data = type(value) == "string" and value or cjson.encode(value) }
  end
  return list
end

local function body_of(fields)
  return function(model)
    return "POST " .. fields[1], cjson.encode { model = model, [fields[2]] = 5000 }
  end
end

-- Each call may cost 5,000 tokens, and costs 1,500.
local CASES = {
  ["anthropic.lua"] = {
    call = body_of { "/v1/messages", "max_tokens" },
    whole = { usage = { input_tokens = 400, cache_read_input_tokens = 600, output_tokens = 500 } },
    events = events(
      { type = "message_start", message = { usage = { input_tokens = 1000, output_tokens = 1 } } },
      { type = "message_delta", usage = { input_tokens = cjson.null, output_tokens = 500 } }
    ),
  },
  ["openai.lua chat"] = {
    call = body_of { "/chat/completions", "max_completion_tokens" },
    whole = { usage = { total_tokens = 1500 } },
    events = events({ usage = cjson.null }, { usage = { total_tokens = 1500 } }, "[DONE]"),
  },
  ["openai.lua responses"] = {
    call = body_of { "/responses", "max_output_tokens" },
    whole = { usage = { total_tokens = 1500 } },
    events = events(
      { type = "response.created", response = { usage = cjson.null } },
      { type = "response.completed", response = { usage = { total_tokens = 1500 } } }
    ),
  },
  ["gemini.lua"] = {
    call = function(model)
      return ("POST /v1beta/models/%s:streamGenerateContent?alt=sse"):format(model),
        '{"generationConfig":{"maxOutputTokens":5000}}'
    end,
    whole = {
      { usageMetadata = { totalTokenCount = 9 } },
      { usageMetadata = { totalTokenCount = 1500 } },
    },
    events = events(
      { usageMetadata = { totalTokenCount = 1001 } },
      { candidates = { { finishReason = "STOP" } }, usageMetadata = { totalTokenCount = 1500 } }
    ),
  },
}

for title, case in pairs(CASES) do
  describe(title .. " with a budget", function()
    local policy
    before_each(function()
      policy = testing.load(title:match "%S+", { tokens = 2500, models = "small, medium" }, {})
    end)

    local function call(model, parts)
      local request
      request, parts.body = case.call(model)
      return policy:decide(request, parts)
    end

    it("allows the listed models alone", function()
      assert.refused(403, call("large", {}))
      assert.allowed(call("medium", {}))
    end)

    it("charges what the API reports, and then answers 402", function()
      assert.allowed(call("small", { events = case.events }))
      assert.equal(1500, policy.state["tokens spent"])
      assert.allowed(call("small", { reply = { body = cjson.encode(case.whole) } }))
      assert.equal(3000, policy.state["tokens spent"])
      assert.refused(402, call("small", {}))
    end)

    it(
      "charges the most for a stream that ends early, and nothing for the API's refusal",
      function()
        assert.allowed(call("small", { reply = { status = 429, body = "{}" } }))
        assert.equal(0, policy.state["tokens spent"])
        assert.allowed(call("small", { events = { case.events[1] } }))
        assert.is_true(policy.state["tokens spent"] >= 5000)
        assert.refused(402, call("small", {}))
      end
    )
  end)
end

describe("--var tokens", function()
  local GEMINI = "POST /v1beta/models/m:streamGenerateContent"
  local function abandon(file, request, body)
    local policy = testing.load(file, { tokens = 1000 }, {})
    return policy:decide(request, { body = body, events = {} }), policy.state["tokens spent"]
  end

  it("takes a limit that a server may read as none, or as a larger one, for none", function()
    for _, body in ipairs {
      '{"max_tokens":-1}',
      '{"max_tokens":0}',
      '{"max_tokens":1,"max_completion_tokens":"99999"}',
    } do
      local _, spent = abandon("openai.lua", "POST /chat/completions", body)
      assert.is_true(spent >= 128000, body)
    end
    local body = '{"max_tokens":null,"max_completion_tokens":5,"n":null}'
    assert.equal(#body // 3 + 5, select(2, abandon("openai.lua", "POST /chat/completions", body)))
  end)

  it("counts every answer, however their number is written", function()
    local _, spent = abandon("gemini.lua", GEMINI, '{"generation_config":{"candidate_count":8}}')
    assert.is_true(spent >= 8 * 128000)
    for _, body in ipairs {
      '{"n":"8"}',
      '{"N":8}',
      '{"max_tokens":1,"max_completion_to\u{212A}ens":9}',
    } do
      assert.refused(400, (abandon("openai.lua", "POST /chat/completions", body)))
    end
    for _, config in ipairs { '{"candidateCount":"8"}', '{"CandidateCount":8}' } do
      assert.refused(400, (abandon("gemini.lua", GEMINI, '{"generationConfig":' .. config .. "}")))
    end
  end)
end)

describe("--var models", function()
  for file, request in pairs {
    ["anthropic.lua"] = "POST /v1/messages",
    ["openai.lua"] = "POST /responses",
  } do
    it("finds each way to name another model under " .. file, function()
      local policy = testing.load(file, { models = "small" }, {})
      local function call(more)
        return policy:decide(request, { body = '{"model":"small",' .. more .. "}" })
      end
      assert.allowed(call '"tools":[{"name":"a"},{"model":"small"}]')
      assert.refused(403, call '"tools":[{"name":"a"},{"model":"large"}]')
      assert.refused(400, call '"Model":"large"')
      assert.refused(400, call '"tools":[{"name":"a"},{"Model":"large"}]')
      assert.refused(400, call '"Tools":[{"model":"large"}]')
    end)
  end
end)
