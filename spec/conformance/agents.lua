-- Several agents in one sandbox: their doors, their homes and their ends.

local assert = require "luassert"
local bridge = require "spec.support.bridge"
local fake_api = require "spec.support.api"
local files = require "spec.support.files"
local it = require("busted").it
local new_stage = require "spec.support.stage"
local processes = require "spec.support.processes"

local function status_of(target, token)
  local call = bridge.curl(target, "-o /dev/null -w '%{http_code} '") .. "; "
  return (token and ("PAPERCLIP_API_KEY='%s'; "):format(token) or "") .. call
end

return function(provider, agent_case)
  it("gives each agent a door with its own token and policy", function()
    local api <close> = fake_api()
    local stage <close> = new_stage(provider, {
      ["ada.lua"] = 'include "heartbeat"\nallow "GET /ada"',
      ["bob.lua"] = 'include "heartbeat"\nallow "GET /bob"',
    })
    local url = api.url
    stage:script(function(scene)
      local box <close> = assert(scene:open())
      local ada = scene:admit(box, { policy = scene.folder .. "/ada.lua", upstream = url })
      local bob = scene:admit(box, { policy = scene.folder .. "/bob.lua", upstream = url })
      assert.not_equal(ada.url, bob.url)
      local both = status_of "/ada" .. status_of "/bob"
      assert.equal("200 403 401 ", (scene:sh(ada, both .. status_of("/ada", bob.token))))
      assert.equal("403 200 ", (scene:sh(bob, both)))
      assert(ada:release())
      assert.equal("403 200 ", (scene:sh(bob, both)))
    end)
    assert.equal(3, #api.requests)
    for _, request in ipairs(api.requests) do
      assert.equal("Bearer " .. bridge.CREDENTIAL, request.headers.authorization)
    end
  end)

  it("keeps writes to a home and to writable paths, past close", function()
    local stage <close> = new_stage(provider, { ["work/out/old"] = "" })
    stage:script(function(scene)
      for _ = 1, 2 do
        local box <close> = assert(scene:open { write = { "out" } })
        local agent = scene:admit(box, { home = scene.folder .. "/homes/ada" })
        scene:sh(agent, 'printf h >> "$HOME/notes"; printf o >> out/new')
        assert(box:close())
      end
    end)
    assert.equal("hh", files.read(stage.dir / "homes/ada/notes"))
    assert.equal("oo", files.read(stage.dir / "work/out/new"))
    assert.same({}, files.list(stage.dir / "tmp"))
  end)

  agent_case("ends a released agent's launches, and no other's", function(scene, agent, box)
    local other = scene:admit(box)
    local turns = { scene:start_family(agent, "wait"), scene:start_family(agent, "wait") }
    local survivor = scene:start_family(other, "wait")
    assert(agent:release())
    assert.equal(processes.FAMILY_SIZE, scene:sleepers())
    assert.same({ 15, 15 }, { turns[1]:wait(0).signal, turns[2]:wait(0).signal })
    assert.same({ nil, "timeout" }, { survivor:wait(0) })
    assert.same(
      { nil, "the agent has been released", "spec" },
      { agent:launch { argv = { "true" } } }
    )
    assert.equal("on\n", (scene:sh(other, "echo on")))
    assert(agent:release())
  end)

  agent_case("ends every launch on close, and refuses new ones", function(scene, agent, box)
    scene:start_family(agent, "wait")
    scene:start_family(scene:admit(box), "wait")
    assert(box:close())
    assert.equal(0, scene:sleepers())
    assert.same({ nil, "the sandbox is closed", "spec" }, { agent:launch { argv = { "true" } } })
    assert.same({ nil, "the sandbox is closed", "spec" }, { box:admit() })
  end)
end
