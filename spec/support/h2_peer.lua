-- One end of an HTTP/2 channel, frame by frame. It sends whatever it is told to.

local hpack = require "spec.support.hpack"
local loop = require "spec.support.loop"

local h2 = {
  PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
  END_STREAM = 1,
  ACK = 1,
  END_HEADERS = 4,
  -- Settings
  MAX_STREAMS = 3,
  WINDOW = 4,
  MAX_HEADER_LIST = 6,
  TIMEOUT_MS = 0xf0b0,
  BODY_LIMIT = 0xf0b1,
  NOT_SENT_STATUS = 0xf0b2,
  READ_FAILED_STATUS = 0xf0b3,
  INDETERMINATE_STATUS = 0xf0b4,
  GATEWAY_PORT = 0xf0b5,
  -- Error codes
  INTERNAL_ERROR = 2,
  REFUSED_STREAM = 7,
  CANCEL = 8,
}

local TABLE_SIZE, FRAME_BYTES = 1, 16384
local TYPES = { data = 0, headers = 1, reset = 3, settings = 4, ping = 6, goaway = 7 }
TYPES.window, TYPES.continuation = 8, 9

function h2.frame(type, flags, id, payload)
  return (">I3BBI4"):pack(#payload, TYPES[type], flags, id) .. payload
end

function h2.ready_line(nonce)
  return ('{"version":2,"type":"ready","nonce":"%s"}\n'):format(nonce)
end

function h2.settings(values)
  local payload = (">I2I4"):pack(TABLE_SIZE, 0)
  for id, value in pairs(values or {}) do
    payload = payload .. (">I2I4"):pack(id, value)
  end
  return h2.frame("settings", 0, 0, payload)
end

function h2.head(id, headers, ends)
  local block, frames = hpack.encode(headers), {}
  for at = 1, #block, FRAME_BYTES do
    local flags = (at == 1 and ends and h2.END_STREAM or 0)
      | (at + FRAME_BYTES > #block and h2.END_HEADERS or 0)
    frames[#frames + 1] = h2.frame(
      at == 1 and "headers" or "continuation",
      flags,
      id,
      block:sub(at, at + FRAME_BYTES - 1)
    )
  end
  return table.concat(frames)
end

--- A whole request or reply, whose body fits one frame.
function h2.message(id, headers, body)
  return h2.head(id, headers, not body)
    .. (body and h2.frame("data", h2.END_STREAM, id, body) or "")
end

function h2.reset(id, code)
  return h2.frame("reset", 0, id, (">I4"):pack(code))
end

function h2.goaway(last_id)
  return h2.frame("goaway", 0, 0, (">I4I4"):pack(last_id, 0))
end

function h2.ping()
  return h2.frame("ping", 0, 0, "12345678")
end

local Peer = {}
Peer.__index = Peer

--- `output` is a luv stream. What arrives is noted in `settings`, `pings`, `pongs`, `goaway` (the
--- last stream's id) and `streams`, by id: `headers`, `body`, `ended`, `reset` and `credit`. While
--- `mute`, the peer acknowledges nothing.
function h2.peer(output)
  return setmetatable(
    { output = output, unread = "", settings = {}, streams = {}, pings = 0, pongs = 0 },
    Peer
  )
end

function Peer:write(bytes)
  self.output:write(bytes)
end

function Peer:stream(id)
  self.streams[id] = self.streams[id] or { id = id, body = "", block = "", credit = 0 }
  return self.streams[id]
end

local receive = {}

receive[TYPES.data] = function(_, stream, flags, payload)
  stream.body, stream.ended = stream.body .. payload, flags & h2.END_STREAM ~= 0
end

receive[TYPES.continuation] = function(_, stream, flags, payload)
  stream.block = stream.block .. payload
  stream.headers = flags & h2.END_HEADERS ~= 0 and hpack.decode(stream.block) or nil
  stream.status = stream.headers and tonumber(stream.headers[":status"])
end

receive[TYPES.headers] = function(self, stream, flags, payload)
  stream.ended = flags & h2.END_STREAM ~= 0
  receive[TYPES.continuation](self, stream, flags, payload)
end

receive[TYPES.reset] = function(_, stream, _, payload)
  stream.reset = (">I4"):unpack(payload)
end

receive[TYPES.window] = function(_, stream, _, payload)
  stream.credit = stream.credit + (">I4"):unpack(payload)
end

receive[TYPES.goaway] = function(self, _, _, payload)
  self.goaway = (">I4"):unpack(payload)
end

receive[TYPES.settings] = function(self, _, flags, payload)
  for at = 1, #payload, 6 do
    local id, value = (">I2I4"):unpack(payload, at)
    self.settings[id] = value
  end
  if flags & h2.ACK == 0 and not self.mute then
    self:write(h2.frame("settings", h2.ACK, 0, ""))
  end
end

receive[TYPES.ping] = function(self, _, flags, payload)
  local counter = flags & h2.ACK == 0 and "pings" or "pongs"
  self[counter] = self[counter] + 1
  if counter == "pings" and not self.mute then
    self:write(h2.frame("ping", h2.ACK, 0, payload))
  end
end

function Peer:feed(bytes)
  local text, at = self.unread .. bytes, 1
  while #text - at >= 8 do
    local size, type, flags, id, start = (">I3BBI4"):unpack(text, at)
    if start + size - 1 > #text then
      break
    end
    at = start + size
    receive[type](self, self:stream(id), flags, text:sub(start, at - 1))
  end
  self.unread = text:sub(at)
end

--- Waits until `field` of a stream is set; by default, until its message is whole.
function Peer:await(id, field)
  return loop.await(function()
    local stream = self:stream(id)
    return stream[field or "ended"] and stream.headers and stream
  end, ("%s on stream %d"):format(field or "a whole message", id))
end

--- Returns once the other end has read all that was written, and has sent what it then owed.
function Peer:sync()
  for _ = 1, 2 do
    local before = self.pongs
    self:write(h2.ping())
    loop.await(function()
      return self.pongs > before
    end, "the answer to a ping")
  end
end

return h2
