local bridge = require "spec.support.bridge"
local client = require "spec.support.client"
local fake_api = require "spec.support.api"

for _, transport in ipairs(bridge.TRANSPORTS) do
  describe("the token, on " .. transport, function()
    it("is swapped for the credential", function()
      local api <close> = fake_api()
      local relay <close> = bridge.serve { upstream = api, transport = transport }
      assert.equal("[1]", relay:post("/api/issues/1/comments", "[1]").body)
      assert.equal("Bearer " .. bridge.CREDENTIAL, api.requests[1].headers.authorization)
      assert.is_nil(table.concat(api.requests[1].header_lines):find(relay.token, 1, true))
    end)

    it("is required", function()
      local api <close> = fake_api()
      local relay <close> = bridge.serve { upstream = api, transport = transport }
      local response = client.call(relay.url, "GET", "/api/agents/me")
      assert.same({ 401, "Invalid bridge token." }, { response.status, response:json().error })
      assert.equal(0, #api.requests)
    end)
  end)
end
