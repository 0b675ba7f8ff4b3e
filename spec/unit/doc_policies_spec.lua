-- The policies that the documentation shows.

local files = require "spec.support.files"
local policy = require "spec.support.policy"
local testing = require "bridge.testing"

local STATEMENTS =
  "accepts agent_env allow deny include limits outcome request_headers response_headers spans upstream"

local function lua_blocks(page)
  return (files.read(page) or ""):gmatch "```lua\n(.-\n) *```"
end

local function is_policy(block)
  for statement in STATEMENTS:gmatch "%S+" do
    if ("\n" .. block):find("\n *" .. statement .. ' ?[{("]') then
      return true
    end
  end
  return false
end

describe("the documentation", function()
  it("shows only policies that load", function()
    local pages, count = { "README.md" }, 0
    for _, name in ipairs(files.list "docs") do
      pages[#pages + 1] = name:find "%.md$" and "docs/" .. name or nil
    end
    for _, page in ipairs(pages) do
      for block in lua_blocks(page) do
        if is_policy(block) then
          local vars = {}
          for name in block:gmatch 'var[ (]"(.-)"' do
            vars[name] = "1"
          end
          assert.equal("it loaded", policy.error_of(block, vars), page .. ":\n" .. block)
          count = count + 1
        end
      end
    end
    assert.is_true(count >= 4)
  end)

  it("shows a spec that its first policy passes", function()
    local named = {}
    for block in lua_blocks "docs/policies.md" do
      named[block:match "^%-%- (%S+)\n" or ""] = block
    end
    local dir <close> = files.scratch { ["mine.lua"] = named["mine.lua"] }
    local blocks_run = 0
    local function run(_, body)
      body()
      blocks_run = blocks_run + 1
    end
    local function load_from_scratch(name, ...)
      return testing.load(dir / name, ...)
    end
    local environment = {
      assert = assert,
      describe = run,
      it = run,
      require = function()
        return { load = load_from_scratch }
      end,
    }
    assert(load(named["mine_spec.lua"], "=mine_spec.lua", "t", environment))()
    assert.equal(2, blocks_run)
  end)
end)
