local new_api = require "spec.support.api"
local shipped = require "spec.support.shipped"
local testing = require "bridge.testing"

describe("openai.lua", function()
  local policy = testing.load("openai.lua", {}, {})

  it("lets an agent call a model and list models", function()
    shipped.assert_each(
      policy,
      nil,
      [[
      POST /responses
      POST /responses/compact
      POST /responses/input_tokens
      POST /chat/completions
      POST /embeddings
      POST /moderations
      GET /models
      GET /models/ft:base:acme::1
    ]]
    )
  end)

  it("refuses files, stored replies, fine-tuning and administration", function()
    shipped.assert_each(
      policy,
      403,
      [[
      GET /files
      GET /chat/completions
      GET /responses/resp_1
      POST /fine_tuning/jobs
      DELETE /models/some-model
      GET /organization/admin_api_keys
    ]]
    )
  end)

  it("adds /v1, the key and the operator's project, whichever the agent names", function()
    local api <close> = new_api()
    local seen = shipped.sh(
      { "--policy", "openai.lua" },
      { OPENAI_BASE_URL = api.url .. "/v1", OPENAI_API_KEY = "real-key", OPENAI_PROJECT_ID = "p" },
      [[env; curl -fsS -H "authorization: Bearer $OPENAI_API_KEY" -H 'openai-project: other' \
          -H 'openai-organization: other' "$OPENAI_BASE_URL/models"]]
    )
    local request = api.requests[1]
    assert.equal("/v1/models", request.target)
    assert.equal("Bearer real-key", request.headers.authorization)
    assert.equal("p", request.headers["openai-project"])
    assert.is_nil(request.headers["openai-organization"])
    assert.not_matches("real-key", seen, 1, true)
  end)
end)
