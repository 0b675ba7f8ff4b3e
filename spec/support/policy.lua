-- Loads policies from text, with no socket.

local bridge = require "spec.support.bridge"
local files = require "spec.support.files"
local testing = require "bridge.testing"

local policy = {}

---`sources` is the text of mine.lua, or a table of files that has one of that name.
local function scratch(sources)
  return files.scratch(type(sources) == "string" and { ["mine.lua"] = sources } or sources)
end

function policy.load(sources, vars, env)
  local dir <close> = scratch(sources)
  return testing.load(dir / "mine.lua", vars, env or {})
end

--- Runs `bridge check mine.lua`, and further words, in the policy's folder.
function policy.check(sources, ...)
  local dir <close> = scratch(sources)
  return bridge.run({ "check", "mine.lua", ... }, { cwd = dir.path })
end

--- Why the policy does not load, with file names relative to its folder.
function policy.error_of(sources, vars)
  local dir <close> = scratch(sources)
  local loaded, problem = pcall(testing.load, dir / "mine.lua", vars, {})
  return not loaded and problem:gsub(dir.path:gsub("%p", "%%%0") .. "/", "") or "it loaded"
end

--- The line of the rule that allows a request, or else the status of the refusal.
function policy.line_or_status(loaded, request)
  local decision = loaded:decide(request)
  return decision.allowed and tonumber(decision.rule:match "%d+$") or decision.status
end

return policy
