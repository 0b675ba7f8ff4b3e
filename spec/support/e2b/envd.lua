-- The daemon inside each sandbox, behind its proxy. It has no terminals.

local base64 = require("bridge.core").base64
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local reply = require "spec.support.e2b.reply"
local uv = require "luv"

local SIGNALS = { SIGNAL_SIGTERM = "sigterm", SIGNAL_SIGKILL = "sigkill" }
local STREAMING = { Start = true, Connect = true }
local REMEMBERED_SECONDS = 30

local calls = {}

local function is_at_least(cloud, version)
  local function number(text)
    local major, minor, patch = text:match "(%d+)%.(%d+)%.(%d+)"
    return major * 1e6 + minor * 1e3 + patch
  end
  return number(cloud.settings.envd_version) >= number(version)
end

local function kind(path)
  return (uv.fs_stat(path) or {}).type
end

local function deadline(request)
  local milliseconds = tonumber(request.headers["connect-timeout-ms"])
  return milliseconds and loop.now() + milliseconds / 1000
end

local function attach(command, request, response)
  command:attach(
    response,
    tonumber(request.headers["keepalive-ping-interval"]) or 90,
    deadline(request)
  )
end

local function selected(request, remembered_seconds)
  local selector = request.json.process
  for pid, command in pairs(request.sandbox.commands) do
    local is_known = not command.ended_at or loop.now() < command.ended_at + remembered_seconds
    if is_known and (pid == selector.pid or selector.tag and selector.tag == command.tag) then
      return command
    end
  end
end

local function on_process(call)
  return function(cloud, request, response)
    local command = selected(request, 0)
    if not command then
      return reply.rpc_error(response, "not_found", "process not found")
    end
    call(command, request.json, response, cloud)
  end
end

function calls.Start(_, request, response)
  local cwd = request.sandbox:resolve(request.json.process.cwd or "")
  if kind(cwd) ~= "directory" then
    return reply.refuse_stream(
      response,
      "invalid_argument",
      ("cwd '%s' does not exist"):format(cwd)
    )
  elseif request.json.pty then
    return reply.refuse_stream(response, "unimplemented", "the stand-in has no terminals")
  end
  attach(request.sandbox:start(request.json, cwd, deadline(request)), request, response)
end

function calls.Connect(cloud, request, response)
  local command = selected(request, is_at_least(cloud, "0.6.12") and REMEMBERED_SECONDS or 0)
  if not command then
    return reply.refuse_stream(response, "not_found", "process not found")
  end
  attach(command, request, response)
end

calls.SendInput = on_process(function(command, ask, response)
  command:write(base64.decode(ask.input.stdin or ""), function(problem)
    if problem then
      return reply.rpc_error(response, "internal", "error writing to stdin: " .. problem)
    end
    reply.json(response, 200, {})
  end)
end)

calls.CloseStdin = on_process(function(command, _, response, cloud)
  if not is_at_least(cloud, "0.5.2") then
    return reply.rpc_error(response, "unimplemented", "CloseStdin is not implemented")
  end
  loop.close(command.stdin)
  reply.json(response, 200, {})
end)

calls.SendSignal = on_process(function(command, ask, response)
  if not SIGNALS[ask.signal] then
    return reply.rpc_error(response, "unimplemented", "invalid signal")
  end
  command:signal(SIGNALS[ask.signal])
  reply.json(response, 200, {})
end)

function calls.List(_, request, response)
  local running = {}
  for pid, command in pairs(request.sandbox.commands) do
    if not command.ended_at then
      running[#running + 1] = { pid = pid, tag = command.tag, config = command.config }
    end
  end
  reply.json(response, 200, { processes = running[1] and running })
end

local function send_entry(response, path)
  local status = uv.fs_stat(path)
  if not status then
    return reply.rpc_error(response, "not_found", "file not found: " .. path)
  end
  local entry = {
    name = path:match "[^/]*$",
    path = path,
    type = "FILE_TYPE_" .. status.type:upper(),
    size = status.size > 0 and tostring(status.size) or nil,
    mode = status.mode & 511,
  }
  reply.json(response, 200, { entry = entry })
end

function calls.Stat(_, request, response)
  send_entry(response, request.sandbox:resolve(request.json.path))
end

function calls.MakeDir(_, request, response)
  local path = request.sandbox:resolve(request.json.path)
  if kind(path) then
    return reply.rpc_error(response, "already_exists", "directory already exists: " .. path)
  end
  files.make_folder(path)
  send_entry(response, path)
end

--- There is no wall around a sandbox, so removal keeps to its folder.
function calls.Remove(_, request, response)
  local path, own = request.sandbox:resolve(request.json.path), request.sandbox.folder .. "/"
  assert(path:sub(1, #own) == own and not path:find "%.%.", "not in the sandbox: " .. path)
  files.remove(path)
  reply.json(response, 200, {})
end

function calls.upload(cloud, request, response)
  local path, bytes = request.sandbox:resolve(request.query.path), request.body
  local content_type = request.headers["content-type"] or ""
  local boundary = content_type:match '^multipart/form%-data; *boundary="?([^"]+)'
  if boundary then
    local _, head_end = bytes:find("\r\n\r\n", 1, true)
    bytes = bytes:sub(head_end + 1, bytes:find("\r\n--" .. boundary, head_end, true) - 1)
  elseif content_type ~= "application/octet-stream" or not is_at_least(cloud, "0.5.7") then
    return reply.error(response, 400, "unsupported content type: " .. content_type)
  end
  if kind(path) == "directory" then
    return reply.error(response, 400, "path is a directory: " .. path)
  end
  files.make_folder(path:match "^(.+)/")
  local file = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  file:close()
  response:send(200, reply.list { { name = path:match "[^/]*$", path = path, type = "file" } })
end

function calls.download(_, request, response)
  local path = request.sandbox:resolve(request.query.path)
  if kind(path) ~= "file" then
    return reply.error(
      response,
      kind(path) and 400 or 404,
      ("path '%s' is not a file"):format(path)
    )
  end
  response:send(200, files.read(path))
end

function calls.health(_, _, response)
  reply.empty(response)
end

local ROUTES =
  { ["POST /files"] = "upload", ["GET /files"] = "download", ["GET /health"] = "health" }

local envd = {}

function envd.operation(request)
  local method = request.path:match "^/process%.Process/(%u%a+)$"
    or request.path:match "^/filesystem%.Filesystem/(%u%a+)$"
  return calls[method] and method or ROUTES[request.method .. " " .. request.path]
end

function envd.serve(cloud, request, response)
  local headers, operation = request.headers, request.operation
  local id = headers["e2b-sandbox-id"]
  local sandbox = headers["e2b-sandbox-port"] == "49983" and cloud:find(id)
  local rpc_type = STREAMING[operation] and "application/connect+json" or "application/json"
  if not sandbox or sandbox.state ~= "running" then
    return reply.json(
      response,
      502,
      { sandboxId = id, message = "The sandbox was not found", code = 502 }
    )
  elseif sandbox.token and headers["x-access-token"] ~= sandbox.token and operation ~= "health" then
    return reply.error(response, 401, "unauthorized access, please provide a valid access token")
  elseif operation:find "^%u" and headers["content-type"] ~= rpc_type then
    return response:send(415)
  end
  assert((tonumber(headers["keepalive-ping-interval"]) or 1) > 0, "that interval crashes envd")
  request.sandbox = sandbox
  calls[operation](cloud, request, response)
end

return envd
