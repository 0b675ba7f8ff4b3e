-- What a provider that confines lets an agent reach. Every target is a canary of the spec's own.

local assert = require "luassert"
local bridge = require "spec.support.bridge"
local fake_api = require "spec.support.api"
local files = require "spec.support.files"
local it = require("busted").it
local new_stage = require "spec.support.stage"

--- Asserts, for each piece of shell code, whether it succeeds.
local function check(scene, agent, expected)
  for code, succeeds in pairs(expected) do
    assert.equal(succeeds, select(2, scene:sh(agent, code)).code == 0, code)
  end
end

return function(provider)
  local holds_nested = not (provider.lacks or {}).nested

  it("shows cwd and read paths, lets only write paths change, and denies the rest", function()
    local stage <close> = new_stage(provider, {
      ["work/own"] = "own",
      ["shelf/book"] = "book",
      ["out/old"] = "old",
      ["elsewhere/canary"] = "canary",
      ["state/bridge/other-run"] = "canary",
    })
    stage:script(function(scene)
      local box <close> = assert(scene:open {
        read = { scene.folder .. "/shelf" },
        write = { scene.folder .. "/out" },
      })
      check(scene, scene:admit(box, { env = { TOP = scene.folder } }), {
        ['cat "$TOP/work/own" "$TOP/shelf/book" "$TOP/out/old"'] = true,
        ['echo new > "$TOP/out/new"'] = true,
        ["echo x > own"] = false,
        ["echo x > new"] = false,
        ['echo x > "$TOP/shelf/book"'] = false,
        ['cat "$TOP/elsewhere/canary"'] = false,
        ['ls "$TOP/elsewhere"'] = false,
        ['echo x > "$TOP/elsewhere/canary"'] = false,
        ['cat "$TOP/state/bridge/other-run"'] = false,
      })
    end)
    assert.equal("new\n", files.read(stage.dir / "out/new"))
    assert.equal("canary", files.read(stage.dir / "elsewhere/canary"))
  end)

  it("hides a folder inside a writable project, or refuses to run", function()
    local stage <close> = new_stage(provider, { ["work/private/canary"] = "canary" })
    stage:script(function(scene)
      local box <close> = assert(scene:open { write = { "." }, hide = { "private" } })
      local agent = scene:admit(box)
      if not holds_nested then
        local turn, problem = agent:launch { argv = { "touch", "new" } }
        assert.is_nil(turn)
        return assert.matches('"nested"', problem)
      end
      check(scene, agent, {
        ["touch new"] = true,
        ["cat private/canary"] = false,
        ["echo x > private/canary"] = false,
        ["touch private/planted"] = false,
        ["mv private moved"] = false,
      })
    end)
    assert.equal(holds_nested, files.exists(stage.dir / "work/new"))
    assert.same({ "canary" }, files.list(stage.dir / "work/private"))
    assert.equal("canary", files.read(stage.dir / "work/private/canary"))
  end)

  it("keeps an agent from another's home and door, and from its own policy", function()
    local api <close> = fake_api()
    local stage <close> = new_stage(provider, { ["work/mine.lua"] = 'include "heartbeat"' })
    local url, call = api.url, bridge.curl("/api/agents/me", "--fail")
    stage:script(function(scene)
      local box <close> = assert(scene:open())
      local ada = scene:admit(box, { policy = "./mine.lua", upstream = url, home = "../homes/ada" })
      local bob = scene:admit(box, {
        policy = "./mine.lua",
        upstream = url,
        env = { ADA_HOME = ada.home, ADA_URL = ada.url, ADA_TOKEN = ada.token },
      })
      check(scene, ada, { ['echo private > "$HOME/notes"'] = true })
      scene:start(ada, scene.sleeper)
      check(scene, bob, {
        [call] = true,
        ['cat "$ADA_HOME/notes"'] = false,
        ["PAPERCLIP_API_URL=$ADA_URL PAPERCLIP_API_KEY=$ADA_TOKEN; " .. call] = false,
        ["echo >> mine.lua"] = false,
      })
    end)
    assert.equal(1, #api.requests)
  end)

  it("keeps bridge's own files from an agent that may write around them", function()
    local stage <close> = new_stage(provider)
    local process = require "spec.support.process"
    assert.equal(0, process.run({ "cp", bridge.PATH, bridge.PATH .. "-guest", stage.work }).code)
    local argv = { table.unpack(provider.prefix or {}) }
    local code = "touch new; rm -f bridge bridge-guest"
    for _, words in ipairs {
      { stage.dir / "work/bridge", "run", "--write", "." },
      provider.flags(stage.dir.path),
      { "--", "sh", "-c", code },
    } do
      table.move(words, 1, #words, #argv + 1, argv)
    end
    assert.equal(holds_nested and 1 or 125, process.run(argv, { cwd = stage.work }).code)
    assert.same({ "bridge", "bridge-guest", holds_nested and "new" or nil }, files.list(stage.work))
  end)
end
