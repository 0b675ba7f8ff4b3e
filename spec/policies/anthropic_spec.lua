local new_api = require "spec.support.api"
local shipped = require "spec.support.shipped"
local testing = require "bridge.testing"

describe("anthropic.lua", function()
  local policy = testing.load("anthropic.lua", {}, {})

  it("lets an agent call a model, count tokens and list models", function()
    shipped.assert_each(
      policy,
      nil,
      [[
      POST /v1/messages
      POST /v1/messages?beta=true
      POST /v1/messages/count_tokens
      GET /v1/models?limit=5
      GET /v1/models/some-model
    ]]
    )
  end)

  it("refuses files, batches and administration", function()
    shipped.assert_each(
      policy,
      403,
      [[
      GET /v1/files
      POST /v1/messages/batches
      GET /v1/organizations/api_keys
      DELETE /v1/models/some-model
    ]]
    )
  end)

  it("takes a prompt that is larger than the default limit", function()
    assert.allowed(policy:decide("POST /v1/messages", { body = ("1"):rep(12 << 20) }))
  end)

  it("swaps the agent's token for the key, and passes the version on", function()
    local api <close> = new_api()
    local seen = shipped.sh(
      { "--policy", "anthropic.lua" },
      { ANTHROPIC_BASE_URL = api.url, ANTHROPIC_API_KEY = "the-real-key" },
      [[env; curl -fsS -H "x-api-key: $ANTHROPIC_API_KEY" -H 'anthropic-version: 1' \
          -H 'anthropic-workspace-id: other' "$ANTHROPIC_BASE_URL/v1/models"]]
    )
    local headers = api.requests[1].headers
    assert.same({ "the-real-key", "1" }, { headers["x-api-key"], headers["anthropic-version"] })
    assert.is_nil(headers["anthropic-workspace-id"])
    assert.not_matches("the-real-key", seen, 1, true)
  end)
end)
