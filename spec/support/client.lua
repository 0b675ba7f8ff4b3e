-- An HTTP/1.1 client that sends exactly what it is given.

local Reader = require "spec.support.message"
local cjson = require "cjson"
local loop = require "spec.support.loop"
local uv = require "luv"

local client = {}

local Connection = {}
Connection.__index = Connection

local function decode_body(response)
  return cjson.decode(response.body)
end

--- Responses gather in `responses`, 1xx ones in `interim`. `ended` becomes "eof" or an error's
--- name. `on_change`, if set, is called after either.
function client.connect(url)
  local self =
    setmetatable({ socket = uv.new_tcp(), responses = {}, interim = {}, methods = {} }, Connection)
  self.reader = Reader.new(function(response)
    response.json = decode_body
    table.insert(response.status < 200 and self.interim or self.responses, response)
  end, function()
    return self.methods[#self.responses + 1] == "HEAD"
  end)
  self.on_read = loop.guard(function(problem, bytes)
    if bytes then
      self.reader.feed(bytes)
    else
      self.ended = problem or "eof"
      if not problem then
        self.reader:end_cleanly()
      end
    end
    if self.on_change then
      self.on_change(self)
    end
  end)
  local address, port = url:match "^http://%[?(.-)%]?:(%d+)$"
  self.socket:connect(address, tonumber(port), function(problem)
    if problem then
      return self.on_read(problem)
    end
    self.connected = true
    self.socket:nodelay(true)
    self:set_reading(not self.paused)
  end)
  return self
end

function Connection:set_reading(reading)
  self.paused = not reading
  if self.connected and reading then
    self.socket:read_start(self.on_read)
  elseif self.connected then
    self.socket:read_stop()
  end
  return self
end

--- Raw bytes.
function Connection:write(bytes)
  self.socket:write(bytes)
  return self
end

--- Options: `headers` (false drops a default one) and `body`.
function Connection:send(method, target, options)
  options = options or {}
  local headers = { host = "bridge", ["content-length"] = options.body and #options.body }
  for name, value in pairs(options.headers or {}) do
    headers[name] = value or nil
  end
  local lines = { ("%s %s HTTP/1.1\r\n"):format(method, target) }
  for name, value in pairs(headers) do
    lines[#lines + 1] = ("%s: %s\r\n"):format(name, value)
  end
  self.methods[#self.methods + 1] = method
  return self:write { table.concat(lines) .. "\r\n", options.body }
end

--- The first response, or number `index`. It has `status`, `headers`, `body` and `:json()`.
function Connection:response(index, seconds)
  return loop.await(function()
    local response = self.responses[index or 1]
    assert(
      response or not self.ended,
      "the connection ended with no whole response: " .. tostring(self.ended)
    )
    return response
  end, "a response", seconds)
end

--- What has arrived of a body that is not yet whole.
function Connection:body_so_far()
  return table.concat(self.reader.current and self.reader.current.pieces or {})
end

function Connection:await_end(seconds)
  return loop.await(function()
    return self.ended
  end, "the connection to end", seconds)
end

function Connection:close()
  loop.close(self.socket)
end

Connection.__close = Connection.close

function client.call(url, method, target, options)
  local connection <close> = client.connect(url)
  return connection:send(method, target, options):response()
end

return client
