-- Steers the stand-in at `self.url`. It blocks on curl, so that scripts can use it as specs do.

local cjson = require "cjson"

local Controls = { KEY = "e2b_standin_key" }

local function steer(self, name, value)
  local json = cjson.encode(value or {}):gsub("'", [[\u0027]])
  local curl = "curl -sS --noproxy '*' -H content-type:application/json -d '%s' %s/stand-in/%s"
  local output <close> = assert(io.popen(curl:format(json, self.url, name)))
  local answer = cjson.decode(output:read "a")
  assert(not answer.message, answer.message)
  return answer
end

--- Changes the settings that spec.support.e2b.cloud lists.
function Controls:set(changes)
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
---   hold        it is served at the next `heal`
function Controls:fault(fault)
  steer(self, "fault", fault)
end

--- `heal` forgets the faults, `expire` ends the lifetime of each running sandbox, `break_streams`
--- cuts the open streams, and `silence_streams` leaves them open with nothing more to say.
for _, name in ipairs { "heal", "expire", "break_streams", "silence_streams" } do
  Controls[name] = function(self)
    steer(self, name)
  end
end

--- All, or those of one operation. Each has `operation`, `plane`, `target`, `headers`, `size`,
--- `has_key`, `at`, and `json` unless it is large.
function Controls:requests(operation)
  local found = {}
  for _, request in ipairs(steer(self, "requests")) do
    found[#found + 1] = (operation or request.operation) == request.operation and request or nil
  end
  return found
end

--- All there ever were, oldest first. Each has `id`, `state` (running, paused or gone), `home`,
--- `tmp`, `template`, `seconds_left`, `stale_streams` and `pids`.
function Controls:sandboxes()
  return steer(self, "sandboxes")
end

--- The state of each sandbox, oldest first.
function Controls:states()
  local states = {}
  for index, sandbox in ipairs(self:sandboxes()) do
    states[index] = sandbox.state
  end
  return states
end

return Controls
