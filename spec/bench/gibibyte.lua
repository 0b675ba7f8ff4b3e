-- 1 GiB from curl to an API that counts it, and 1 GiB of text back.

local bridge = require "spec.support.bridge"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local process = require "spec.support.process"
local servers = require "spec.bench.servers"
local uv = require "luv"

local gibibyte = {}

local BYTES, PIECE = 1 << 30, servers.json_of_size(1 << 20)
local HEAD =
  "HTTP/1.1 200 OK\r\ncontent-type: application/octet-stream\r\ncontent-length: %d\r\n\r\n"
local RULES = [[
accepts { "application/octet-stream" }
allow "PUT /large" { upload = true, body = 1 * GiB }
allow "GET /large" { stream = true }]]

--- Each head comes in one piece.
local function serve(socket)
  local left = 0
  socket:read_start(loop.guard(function(_, bytes)
    if not bytes or left == 0 and not bytes:find "^%u+ /large " then
      return socket:close()
    elseif left == 0 and bytes:find "^GET" then
      socket:write(HEAD:format(BYTES))
      for _ = 1, BYTES // #PIECE do
        socket:write(PIECE)
      end
      return
    elseif left == 0 then
      left = BYTES + select(2, bytes:find "\r\n\r\n")
    end
    left = left - #bytes
    if left == 0 then
      socket:write(HEAD:format(2) .. "ok")
    end
  end))
end

local function with_api(start)
  return function()
    local listener = uv.new_tcp()
    assert(listener:bind("127.0.0.1", 0))
    listener:listen(8, function()
      local socket = uv.new_tcp()
      listener:accept(socket)
      serve(socket)
    end)
    local port = listener:getsockname().port
    return start { port = port, url = "http://127.0.0.1:" .. port }
  end
end

gibibyte.pipe = with_api(servers.pipe)
gibibyte.bridge = with_api(function(api)
  return bridge.serve { upstream = api, extra = RULES }
end)

--- Bytes a second.
local function transfer(relay, expected, ...)
  -- stylua: ignore
  local run = process.run({
    "curl", "-sS", relay.url .. "/large", "-H", "authorization: Bearer " .. relay.token, "-H", "expect:",
    "-o", "/dev/null", "-w", "%{http_code} %{size_upload} %{size_download} %{time_total}", ...
  }, { seconds = 120 })
  return BYTES / assert(run.stdout:match("^200 " .. expected .. " (%S+)"), run.stdout .. run.stderr)
end

function gibibyte.up_and_down(relay)
  local dir <close> = files.scratch()
  -- Read once beforehand, or whoever goes first would be timed on filling the page cache.
  local prepare = 'truncate --size="$0" "$1" && cat "$1" >/dev/null'
  assert(process.run({ "sh", "-c", prepare, tostring(BYTES), dir / "empty" }).code == 0)
  local up = transfer(
    relay,
    BYTES .. " 2",
    "-T",
    dir / "empty",
    "-H",
    "content-type: application/octet-stream"
  )
  return 2, { up = up, down = transfer(relay, "0 " .. BYTES) }
end

return gibibyte
