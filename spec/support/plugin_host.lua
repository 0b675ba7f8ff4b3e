-- Paperclip's side of the plugin's JSON-RPC.

local assert = require "luassert"
local base64 = require("bridge.core").base64
local bridge = require "spec.support.bridge"
local cjson = require "cjson"
local loop = require "spec.support.loop"
local process = require "spec.support.process"
local stand_in = require "spec.support.e2b.init"

local Host = {}
Host.__index = Host

local function start_worker(argv)
  local self, pieces = setmetatable({ replies = {}, messages = {}, ids = 0 }, Host), {}
  self.cloud = stand_in()
  self.config = { apiKey = self.cloud.KEY, apiUrl = self.cloud.url, sandboxUrl = self.cloud.url }
  self.worker = process.start(argv or { bridge.PATH, "paperclip-plugin", "--worker" }, {
    env = { E2B_API_KEY = false, E2B_API_URL = self.cloud.url, E2B_SANDBOX_URL = self.cloud.url },
    interactive = true,
    on_stdout = function(bytes)
      for piece, newline in bytes:gmatch "([^\n]*)(\n?)" do
        pieces[#pieces + 1] = piece
        if newline ~= "" then
          local line = table.concat(pieces)
          pieces = {}
          for _, separator in ipairs { "\u{2028}", "\u{2029}" } do
            assert.is_nil(line:find(separator, 1, true)) -- Node 24 ends a line at those too
          end
          local message = cjson.decode(line)
          self.messages[#self.messages + 1] = message
          self.replies[message.id or "none"] = message
        end
      end
    end,
  })
  return self
end

--- Returns a function that waits for the result, or for nil and the error.
function Host:send(method, params)
  self.ids = self.ids + 1
  local id = self.ids
  self.worker.stdin:write(cjson.encode {
    jsonrpc = "2.0",
    id = id,
    method = method,
    params = params,
    paperclipInvocation = self.invocation,
  } .. "\n")
  return function()
    local reply = loop.await(function()
      return self.replies[id]
    end, "the reply to " .. method, 60)
    return reply.result, reply.error
  end
end

function Host:call(method, params)
  params = params or {}
  params.config = params.config or self.config
  return self:send(method, params)()
end

function Host:acquire(params)
  return assert(self:call("environmentAcquireLease", params))
end

function Host:execute(lease, script, params)
  params = params or {}
  params.lease, params.command, params.args = lease, "sh", { "-c", script }
  return assert(self:call("environmentExecute", params))
end

function Host:open_channel(lease, script)
  local params = {
    hostRouteId = "route",
    providerLeaseId = lease.providerLeaseId,
    command = { "sh", "-c", script },
  }
  return assert(self:send("duplexChannelOpen", params)())
end

--- Starts an execute, and does not wait.
function Host:start_execute(lease, script)
  return self:send(
    "environmentExecute",
    { config = self.config, lease = lease, command = "sh", args = { "-c", script } }
  )
end

--- The channel's output so far, and its exit.
function Host:channel_state()
  local chunks, exit = {}, nil
  for _, message in ipairs(self.messages) do
    chunks[#chunks + 1] = message.method == "duplexChannel.data"
        and base64.decode(message.params.chunk)
      or nil
    exit = message.method == "duplexChannel.exit" and message.params or exit
  end
  return table.concat(chunks), exit
end

function Host:await_exit()
  return loop.await(function()
    return select(2, self:channel_state())
  end, "the channel's exit")
end

function Host:__close()
  local _ <close> = self.cloud
  self.worker:close()
end

return start_worker
