-- Starts the stand-in for E2B as a process, and steers it.

local cjson = require "cjson"
local client = require "spec.support.client"
local process = require "spec.support.process"

local StandIn = { KEY = "e2b_standin_key" }
StandIn.__index = StandIn

local function steer(self, name, value)
  local response = client.call(self.url, "POST", "/stand-in/" .. name, {
    headers = { ["content-type"] = "application/json" },
    body = cjson.encode(value or {}),
  })
  assert(response.status == 200, response.body)
  return response:json()
end

--- Changes the settings that spec.support.e2b.cloud lists.
function StandIn:set(changes)
  steer(self, "settings", changes)
end

--- Spoils requests. Which ones:
---   on          create, connect, set_lifetime, pause, kill, inspect, list, upload, download, health,
---               or a method of envd: Start, Connect, SendInput, CloseStdin, SendSignal, List, ...
---   containing  only those with this text in their body
---   skip        lets so many pass first
---   times       how many; 1 by default
--- And how; with none of the last four, there is never an answer:
---   after       the request takes effect all the same
---   status      an error, with `message` or a whole `body`, and `headers`
---   raw         these bytes, and then the connection ends
---   drop        the connection ends
---   delay       it is served after so many seconds
function StandIn:fault(fault)
  steer(self, "fault", fault)
end

--- `heal` forgets the faults, `expire` ends the lifetime of each running sandbox, `break_streams`
--- cuts the open streams, and `silence_streams` leaves them open with nothing more to say.
for _, name in ipairs { "heal", "expire", "break_streams", "silence_streams" } do
  StandIn[name] = function(self)
    steer(self, name)
  end
end

--- All, or those of one operation. Each has `operation`, `plane`, `target`, `headers`, `size`,
--- `has_key`, `at`, and `json` unless it is large.
function StandIn:requests(operation)
  local found = {}
  for _, request in ipairs(steer(self, "requests")) do
    found[#found + 1] = (operation or request.operation) == request.operation and request or nil
  end
  return found
end

--- All there ever were, oldest first. Each has `id`, `state` (running, paused or gone), `home`,
--- `template`, `seconds_left`, `stale_streams` and `pids`.
function StandIn:sandboxes()
  return steer(self, "sandboxes")
end

function StandIn:close()
  self.process:close()
  assert(self.process.code == 0, "the stand-in failed: " .. self.process.stderr)
end

StandIn.__close = StandIn.close

--- `env` holds the variables that point a client at it.
return function(settings)
  local child = process.start { "lua5.4", "spec/support/e2b/main.lua" }
  local url = child:await_output("stdout", "^(%S+)\n")
  local env = { E2B_API_URL = url, E2B_SANDBOX_URL = url, E2B_API_KEY = StandIn.KEY }
  local self = setmetatable({ process = child, url = url, env = env }, StandIn)
  self:set(settings)
  return self
end
