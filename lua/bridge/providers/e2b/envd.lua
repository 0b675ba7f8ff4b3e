-- Processes in an E2B sandbox, through its daemon envd and the Connect protocol. Start and
-- SendInput are never repeated once they may have arrived: a command would run twice, or get its
-- input twice.

local background = require "bridge.background"
local core = require "bridge.core"
local http = require "bridge.http"
local parse_url = require "bridge.policy.url"
local wait = require "bridge.wait"

local PORT = "49983"
local OWN_DOMAINS = { ["e2b.app"] = true, ["e2b.dev"] = true, ["e2b.pro"] = true }
local CALL_SECONDS = 30
local INPUT_SECONDS = 600 -- SendInput answers only once the process has read enough
local KEEPALIVE_SECONDS = 5
local SILENT_SECONDS = 2 * KEEPALIVE_SECONDS + 2
local TRIES = 3
local LONGEST_PAUSE_SECONDS = 5
local HEALTH_SECONDS = 3
local WIND_DOWN_SECONDS = 5
local INPUT_PIECE_BYTES = 512 << 10
local MAX_FRAME_BYTES = 1 << 20
local CLOSING_FRAME = 2
local SIGNALS = {
  killed = 9,
  terminated = 15,
  interrupt = 2,
  hangup = 1,
  aborted = 6,
  ["segmentation fault"] = 11,
  ["broken pipe"] = 13,
}

---@class bridge.Envd
---@field id string
---@field address bridge.Address
---@field headers table<string, string?>
---@field processes table<bridge.EnvdProcess, true> whose streams are open
---@field open_calls integer streams, and calls that await their answer
---@field closed? boolean
---@field gone? string says so, once the proxy has found no running sandbox
---@field package signalling integer signals under way
local Envd = {}
Envd.__index = Envd

---@class bridge.EnvdProcess
---@field envd bridge.Envd
---@field mark? string a variable that it and its descendants carry
---@field pid? integer
---@field exit? { code?: integer, signal?: integer }
---@field problem? string why its end is not known
---@field over? boolean
---@field package call? bridge.HttpCall
local Process = {}
Process.__index = Process

---@param id string
---@return bridge.Envd
function Envd.new(id)
  return setmetatable({ id = id, processes = {}, open_calls = 0, signalling = 0 }, Envd)
end

---Takes the address and the token from a reply to create or connect.
---@param settings bridge.E2bConfig
---@param sandbox table
function Envd:learn(settings, sandbox)
  local domain = type(sandbox.domain) == "string" and sandbox.domain:match "^[%w.-]+$"
    or settings.domain
  local host = OWN_DOMAINS[domain] and "sandbox." .. domain
    or ("%s-%s.%s"):format(PORT, self.id, domain)
  local minor = tonumber(tostring(sandbox.envdVersion):match "^0%.(%d+)%.")
  self.gone = nil
  self.address = settings.envd or assert(parse_url("https://" .. host))
  self.headers = {
    ["e2b-sandbox-id"] = self.id,
    ["e2b-sandbox-port"] = PORT,
    ["x-access-token"] = type(sandbox.envdAccessToken) == "string"
        and sandbox.envdAccessToken:gsub("%z", "")
      or nil,
    authorization = minor and minor < 4 and "Basic " .. core.base64.encode "user:" or nil,
    ["connect-protocol-version"] = "1",
  }
end

---@param json any an error of envd's or of the proxy's
---@return string
local function message_of(json)
  return type(json) == "table" and type(json.message) == "string" and json.message:sub(1, 300)
    or "no message"
end

---"declined" is envd's own last word. After "unsent", nothing has happened; after "unknown", it may.
---@alias bridge.EnvdFailure "declined"|"gone"|"unsent"|"unknown"

---@param request bridge.HttpRequest
---@param seconds number
---@return bridge.HttpCall?
---@return string? error
---@return bridge.EnvdFailure?
---@return number? pause that the server asks for
function Envd:send(request, seconds)
  if self.closed then
    return nil, "the lease has been released", "gone"
  end
  for name, value in pairs(self.headers) do
    request.headers[name] = value
  end
  local call, problem, sent = http.start(self.address, request, seconds)
  if not call then
    return nil,
      ("cannot reach %s: %s"):format(self.address.origin, problem),
      sent and "unknown" or "unsent"
  elseif call.status < 300 then
    return call
  end
  local json = core.json.decode(call:read_all(seconds) or "")
  json = type(json) == "table" and json or {}
  call:close()
  if call.status == 502 and json.sandboxId and not json.port then
    self.gone = ("the E2B sandbox %s has expired, or was paused or killed"):format(self.id)
    return nil, self.gone, "gone"
  end
  return nil,
    ("envd said: %s (status %d)"):format(message_of(json), call.status),
    type(json.code) == "string" and "declined" or call.status == 429 and "unsent" or "unknown",
    call:retry_after()
end

---@param method string
---@param headers table<string, string>
---@param body string
---@param seconds number
---@return bridge.HttpCall?
---@return string? error
---@return bridge.EnvdFailure?
function Envd:post(method, headers, body, seconds)
  local request =
    { method = "POST", target = "/process.Process/" .. method, headers = headers, body = body }
  local call, problem, failure, pause
  for try = 1, TRIES do
    call, problem, failure, pause = self:send(request, seconds)
    pause = pause or try / 10
    local is_safe = failure == "unsent" or failure == "unknown" and method == "CloseStdin"
    if not is_safe or try == TRIES or pause > LONGEST_PAUSE_SECONDS then
      break
    end
    wait(pause, function()
      return false
    end)
  end
  return call, problem, failure
end

---@param method string
---@param message table
---@param seconds number
---@return true?
---@return string? error
---@return bridge.EnvdFailure?
function Envd:unary(method, message, seconds)
  self.open_calls = self.open_calls + 1
  local call <close>, problem, failure =
    self:post(method, { ["content-type"] = "application/json" }, core.json.encode(message), seconds)
  if call then
    call:read_all(CALL_SECONDS)
  end
  self.open_calls = self.open_calls - 1
  return call and true, problem, failure
end

---A pause or an expiry breaks a stream without a word.
---@param problem string?
---@return string
function Envd:explain_break(problem)
  local _call <close> =
    self:send({ method = "GET", target = "/health", headers = {} }, HEALTH_SECONDS)
  return self.gone or ("envd's stream broke: %s"):format(problem or "it ended early")
end

---@alias bridge.OnOutput fun(name: "stdout"|"stderr", bytes: string) it may wait, which holds the process up

---Zeros are left out of envd's JSON, so an exit of 0 has no code.
---@param process bridge.EnvdProcess
---@param event table
---@param on_output bridge.OnOutput
local function take_event(process, event, on_output)
  if
    type(event.start) == "table"
    and math.type(event.start.pid) == "integer"
    and event.start.pid > 1
  then
    process.pid = event.start.pid
  elseif type(event["end"]) == "table" then
    local ended = event["end"]
    local signal = not ended.exited
      and (SIGNALS[tostring(ended.status):match "^signal: ([%a ]*%a)"] or SIGNALS.killed)
    process.exit = signal and { signal = signal } or { code = math.tointeger(ended.exitCode) or 0 }
  end
  for _, name in ipairs(type(event.data) == "table" and { "stdout", "stderr" } or {}) do
    local bytes = type(event.data[name]) == "string" and core.base64.decode(event.data[name])
    if bytes then
      on_output(name, bytes)
    end
  end
end

---@param process bridge.EnvdProcess
---@param call bridge.HttpCall
---@param on_output bridge.OnOutput
---@return string? problem
local function read_events(process, call, on_output)
  local text, at = "", 1
  while not process.over do
    local flags, size = 0, 0
    if #text - at + 1 >= 5 then
      flags, size = (">BI4"):unpack(text, at)
    end
    if size > MAX_FRAME_BYTES then
      return "envd sent a frame larger than 1 MiB"
    elseif #text - at + 1 < 5 + size then
      local piece, problem = call:read(SILENT_SECONDS)
      if not piece then
        return not (process.over or process.exit) and process.envd:explain_break(problem) or nil
      end
      text, at = text:sub(at) .. piece, 1
    else
      local message = core.json.decode(text:sub(at + 5, at + 4 + size))
      at = at + 5 + size
      if type(message) ~= "table" then
        return "envd sent a frame that is not JSON"
      elseif flags == CLOSING_FRAME then
        call:read(1) -- its end, so that the connection can be used again
        return message.error and "envd said: " .. message_of(message.error)
          or "envd's stream closed early"
      end
      take_event(process, type(message.event) == "table" and message.event or {}, on_output)
    end
  end
end

---@class bridge.EnvdStart
---@field argv string[]
---@field env? table<string, string>
---@field cwd? string
---@field stdin boolean
---@field mark? string the name of a variable in `env` that no other process has

---Starts `argv` as the leader of a session, because envd's own signals reach one pid only. It
---returns at once. No Connect-Timeout-Ms is sent: envd would kill the process when it passed.
---@param command bridge.EnvdStart
---@param on_output bridge.OnOutput
---@return bridge.EnvdProcess
function Envd:start(command, on_output)
  local process = setmetatable({ envd = self, mark = command.mark }, Process)
  local message = core.json.encode {
    process = { cmd = "setsid", args = command.argv, envs = command.env, cwd = command.cwd },
    stdin = command.stdin,
  }
  local headers = {
    ["content-type"] = "application/connect+json",
    ["keepalive-ping-interval"] = tostring(KEEPALIVE_SECONDS),
  }
  self.processes[process], self.open_calls = true, self.open_calls + 1
  background.start(function()
    local call <close>, problem =
      self:post("Start", headers, (">Bs4"):pack(0, message), CALL_SECONDS)
    process.call = call
    problem = problem or read_events(process, call --[[@as bridge.HttpCall]], on_output)
    process.problem = process.problem or not process.exit and problem or nil
    process.over, self.processes[process], self.open_calls = true, nil, self.open_calls - 1
  end)
  return process
end

function Envd:close()
  self.closed = true
  for process in pairs(self.processes) do
    process:detach "the lease has been released"
  end
end

---Closes, for a sandbox that will be used again. Marked commands are killed, or a resume would let
---them go on unwatched. A signal that is under way still arrives, and no stream stays open: one that
---is open across a pause can silence its process afterwards.
function Envd:wind_down()
  local marked = {}
  for process in pairs(self.processes) do
    marked[#marked + 1] = process.mark and process or nil
  end
  for _, process in ipairs(marked) do
    background.start(function()
      process:signal "KILL"
    end)
  end
  wait(WIND_DOWN_SECONDS, function()
    return self.signalling == 0
  end)
  self:close()
  wait(WIND_DOWN_SECONDS, function()
    return not next(self.processes)
  end)
end

---@return integer? pid
function Process:await_start()
  wait(TRIES * CALL_SECONDS, function()
    return self.pid or self.over
  end)
  return self.pid
end

---Only one call may be under way at a time, or the order of the bytes is lost.
---@param bytes string
---@return true?
---@return string? error
---@return bridge.EnvdFailure?
function Process:write(bytes)
  for at = 1, #bytes, INPUT_PIECE_BYTES do
    if not self:await_start() or self.over then
      return nil, self.problem or "the process has ended", "declined"
    end
    local input = { stdin = core.base64.encode(bytes:sub(at, at + INPUT_PIECE_BYTES - 1)) }
    local sent, problem, failure =
      self.envd:unary("SendInput", { process = { pid = self.pid }, input = input }, INPUT_SECONDS)
    if not sent then
      return nil, problem, failure
    end
  end
  return true
end

---@return string? error
---@return bridge.EnvdFailure?
function Process:close_input()
  if self:await_start() and not self.over then
    return select(2, self.envd:unary("CloseStdin", { process = { pid = self.pid } }, CALL_SECONDS))
  end
end

---Gives it all of its input, and returns at once. Input that it does not read is no error. Input that
---was lost on the way is one, and its stdin then stays open, or it would take a part for the whole.
---@param bytes string
function Process:feed(bytes)
  background.start(function()
    local _, problem, failure = self:write(bytes)
    if not problem then
      problem, failure = self:close_input()
    end
    if problem and failure ~= "declined" then
      self:detach("cannot deliver the command's input: " .. problem)
    end
  end)
end

-- Its arguments are a signal, the group, the leader while that lives, and a mark. The leader is the
-- fallback for when setsid has not taken effect yet. KILL sweeps again for what forked meanwhile.
local SIGNAL_TREE = [[
signal=$0 group=$1 leader=$2 mark=$3
kill -s $signal -- -$group || { [ "$leader" ] && kill -s $signal $leader; kill -s $signal -- -$group; }
[ "$mark" ] || exit 0
for sweep in 1 2 3 4 5; do
  files=$(grep -lsF "$mark=" /proc/[0-9]*/environ)
  for file in $files; do
    folder=${file%/*}
    read -r stat <$folder/stat || continue
    set -- ${stat##*) }
    [ "$3" = $group ] || kill -s $signal ${folder##*/}
  done
  [ "$files" ] && [ $signal = KILL ] || break
done]]

---Signals its group, and whatever has left the group but carries its mark.
---@param name "TERM"|"KILL"
function Process:signal(name)
  self.envd.signalling = self.envd.signalling + 1
  if self:await_start() then
    local pid = tostring(self.pid)
    local argv = { "/bin/sh", "-c", SIGNAL_TREE, name, pid, self.exit and "" or pid, self.mark }
    local killer = self.envd:start({ argv = argv, stdin = false }, function() end)
    wait(CALL_SECONDS, function()
      return killer.over
    end)
    killer:detach "it took too long"
  end
  self.envd.signalling = self.envd.signalling - 1
end

---Closes its stream. The process itself goes on.
---@param why string
function Process:detach(why)
  self.problem = self.problem or not (self.over or self.exit) and why or nil
  self.over = true
  if self.call then
    self.call:close()
  end
end

return Envd
