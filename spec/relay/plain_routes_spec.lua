local bridge = require "spec.support.bridge"
local fake_api = require "spec.support.api"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local outcome = require "spec.support.outcome"
local process = require "spec.support.process"

describe("a route with no hook #unsanitized", function()
  lazy_setup(function()
    local argv = { "make", "-s", "counting-bridge", "BUILD=" .. bridge.BUILD }
    local made = process.run(argv, { env = { MAKEFLAGS = false }, seconds = 300 })
    assert(made.code == 0, made.stderr)
  end)

  for _, transport in ipairs(bridge.TRANSPORTS) do
    it("never enters Lua, though another route has one, on " .. transport, function()
      local api <close> = fake_api(function(request, response)
        if request.method == "GET" then
          return response:head(200, outcome.EVENTS):chunk("data: 1\n\n"):chunk ""
        end
        response:send(200, request.body)
      end)
      local dir <close> = files.scratch()
      local relay <close> = bridge.serve {
        upstream = api,
        transport = transport,
        policy = 'allow "GET /plain" allow "POST /plain" allow "POST /hooked" { check = function() end }',
        prefix = { "sh", "-c", 'shift; exec "$0" "$@"', bridge.BUILD .. "/spec-counting-bridge" },
        env = { LUA_ENTRIES = dir / "entries" },
      }
      local function entries_during(calls)
        local before = #files.read(dir / "entries")
        calls()
        return #files.read(dir / "entries") - before
      end
      local function call_plain_routes()
        assert.equal(200, relay:get("/plain").status)
        assert.equal(200, relay:post("/plain").status)
        assert.equal(403, relay:get("/other").status)
      end
      -- The command's own Lua may still be finishing its start.
      loop.await(function()
        return entries_during(call_plain_routes) == 0
      end, "requests that enter no Lua")
      assert.is_true(entries_during(function()
        assert.equal(200, relay:post("/hooked").status)
      end) > 0)
    end)
  end
end)
