-- Reads HTTP/1.1 messages, independently of the parser under test.

local Reader = {}
Reader.__index = Reader

local function refill(self)
  self.text, self.at = self.text:sub(self.at) .. coroutine.yield(), 1
end

local function read_line(self)
  while true do
    local stop = self.text:find("\r\n", self.at, true)
    if stop then
      local line = self.text:sub(self.at, stop - 1)
      self.at = stop + 2
      return line
    end
    refill(self)
  end
end

local function read_body(self, message, size)
  while size > 0 do
    if self.at > #self.text then
      refill(self)
    end
    local piece = self.text:sub(self.at, math.min(self.at + size - 1, #self.text))
    message.pieces[#message.pieces + 1] = piece
    self.at, size = self.at + #piece, size - #piece
  end
end

local function read_head(self)
  local message = { line = read_line(self), headers = {}, header_lines = {}, pieces = {} }
  message.status = tonumber(message.line:match "^HTTP/1%.1 (%d%d%d) ")
  message.method, message.target = message.line:match "^(%S+) (%S+) HTTP/1%.1$"
  assert(message.status or message.method, "not HTTP/1.1: " .. message.line)
  for line in read_line, self do
    if line == "" then
      return message
    end
    local name, value = line:match "^([^:]+): *(.*)$"
    local earlier = message.headers[name:lower()]
    message.headers[name:lower()] = earlier and earlier .. ", " .. value or value
    message.header_lines[#message.header_lines + 1] = line
  end
end

local function finish(self, message)
  message.body, self.current = table.concat(message.pieces), nil
  self.on_message(message)
end

local function read_message(self)
  local message = read_head(self)
  local status, length = message.status, tonumber(message.headers["content-length"])
  local bodiless = status
    and (status < 200 or status == 204 or status == 304 or self.answers_head())
  self.current = message
  if bodiless then
    return finish(self, message)
  elseif message.headers["transfer-encoding"] then
    repeat
      local size = tonumber(read_line(self), 16)
      read_body(self, message, size)
      assert(read_line(self) == "", "a chunk is longer than its size")
    until size == 0
  else
    message.ends_at_close = status and not length
    read_body(self, message, length or status and math.huge or 0)
  end
  return finish(self, message)
end

--- `current` is the message whose body is arriving, in `current.pieces`.
function Reader.new(on_message, answers_head)
  local self = setmetatable(
    { text = "", at = 1, on_message = on_message, answers_head = answers_head },
    Reader
  )
  self.feed = coroutine.wrap(function()
    while true do
      read_message(self)
    end
  end)
  self.feed()
  return self
end

function Reader:end_cleanly()
  if self.current and self.current.ends_at_close then
    finish(self, self.current)
  end
end

return Reader
