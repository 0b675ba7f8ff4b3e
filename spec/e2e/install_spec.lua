local bridge = require "spec.support.bridge"
local fake_api = require "spec.support.api"
local files = require "spec.support.files"
local process = require "spec.support.process"

local installers = {
  ["make install"] = function(prefix)
    return { "make", "install", "PREFIX=" .. prefix }
  end,
  ["luarocks make"] = function(prefix)
    return { "luarocks", "--lua-version", "5.4", "make", "--tree", prefix }
  end,
}

local USE_MODULE = [[
assert(require("bridge.testing").load("heartbeat.lua"):decide("GET /api/agents/me").allowed)
local box <close> = assert(require("bridge").open { provider = "none" })
print(assert(box:admit()):launch({ argv = { "sh", "-c", "exit 4" } }):wait().code)
]]

for name, command in pairs(installers) do
  describe(name .. " #unsanitized", function()
    it("gives a command and a module that work from any folder", function()
      local dir <close> = files.scratch { ["elsewhere/.keep"] = "" }
      local api <close> = fake_api()
      local prefix = dir / "tree"
      local installed = process.run(
        command(prefix),
        { env = { BUILD = bridge.BUILD, MAKEFLAGS = false }, seconds = 300 }
      )
      assert.equal(0, installed.code, installed.stderr)

      local options = {
        cwd = dir / "elsewhere",
        env = {
          PAPERCLIP_API_KEY = bridge.CREDENTIAL,
          LUA_PATH = ("%s/?.lua;%s/?/init.lua"):format(
            prefix .. "/share/lua/5.4",
            prefix .. "/share/lua/5.4"
          ),
          LUA_CPATH = prefix .. "/lib/lua/5.4/?.so",
        },
      }
      local run = process.run({
        prefix .. "/bin/bridge",
        "--policy",
        "heartbeat.lua",
        "--upstream",
        api.url,
        "--",
        "sh",
        "-c",
        bridge.curl("/api/agents/me", "-f"),
      }, options)
      assert.same({ 0, 1 }, { run.code, #api.requests }, run.stderr)
      local script = process.run({ "lua5.4", "-e", USE_MODULE }, options)
      assert.equal("4\n", script.stdout, script.stderr)
    end)
  end)
end

describe("the guest #unsanitized", function()
  it("is smaller than 2.5 MB", function()
    assert.is_true(#files.read(bridge.BUILD .. "/bridge-guest") < 2500000)
  end)
end)
