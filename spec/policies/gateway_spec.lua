local testing = require "bridge.testing"

describe("gateway.lua", function()
  local policy = testing.load "gateway.lua"

  it("leaves the choice of routes to the host", function()
    for _, method in ipairs { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE" } do
      assert.allowed(policy:decide(method .. " /any/route?at=all"))
    end
  end)

  it("still refuses a path that could mean two things", function()
    assert.refused(400, policy:decide "GET /api/issues/../secrets")
    assert.refused(400, policy:decide "GET /api/issues/a%2Fb")
  end)

  it("forwards five headers, because Paperclip's host filters none", function()
    local five = {
      accept = "a",
      ["content-type"] = "b",
      ["if-match"] = "c",
      ["if-none-match"] = "d",
      ["x-paperclip-github-capability"] = "e",
    }
    local sent = { cookie = "f", range = "g", authorization = "h", ["x-paperclip-run-id"] = "i" }
    for name, value in pairs(five) do
      sent[name] = value
    end
    assert.same(five, policy:decide("GET /a", { headers = sent }).headers)
  end)

  it("takes JSON, and multipart on the attachment upload alone", function()
    local upload = "POST /api/companies/c/issues/i/attachments"
    local function typed(name)
      return { body = "x", headers = { ["content-type"] = name } }
    end
    assert.allowed(policy:decide("POST /a", typed "application/json"))
    assert.allowed(policy:decide(upload, typed "multipart/form-data; boundary=b"))
    for request, name in pairs { ["POST /a"] = "multipart/form-data", [upload] = "text/plain" } do
      local decision = policy:decide(request, typed(name))
      assert.refused(415, decision)
      assert.equal("Bridge only accepts JSON request bodies.", decision.error)
    end
  end)

  it("takes its body limit from a var", function()
    local small = testing.load("gateway.lua", { body = 4 })
    assert.allowed(small:decide("POST /a", { body = "1234" }))
    assert.refused(413, small:decide("POST /a", { body = "12345" }))
  end)
end)
