-- One process as envd runs it, and the streams that are attached to it.

local base64 = require("bridge.core").base64
local loop = require "spec.support.loop"
local reply = require "spec.support.e2b.reply"
local uv = require "luv"

local CHUNK_BYTES = 32 << 10
local BACKLOG_BYTES = 256 << 10
local SIGNAL_WORDS = { [1] = "hangup", [2] = "interrupt", [9] = "killed", [15] = "terminated" }

local Command = {}
Command.__index = Command

local function send(stream, event)
  if not stream.silent then
    stream.spoke = loop.now()
    reply.frame(stream.response, { event = event })
  end
end

local function end_event(code, signal)
  if signal ~= 0 then
    local status = "signal: " .. (SIGNAL_WORDS[signal] or signal)
    return { exitCode = -1, status = status, error = status }
  end
  local status = "exit status " .. code
  return {
    exitCode = code ~= 0 and code or nil,
    exited = true,
    status = status,
    error = code ~= 0 and status or nil,
  }
end

local function close_stream(self, stream, ...)
  self.streams[stream] = nil
  if not stream.silent then
    reply.close_stream(stream.response, ...)
  end
end

local function finish_if_over(self)
  if self.ended_at or not self.ending or next(self.outputs) and not self.signalled then
    return
  end
  self.ended_at = loop.now()
  for stream in pairs(self.streams) do
    send(stream, { ["end"] = self.ending })
    close_stream(self, stream)
  end
  for _, pipe in pairs(self.outputs) do
    loop.close(pipe)
  end
  self.outputs = {}
  loop.close(self.stdin)
end

local function is_blocked(self)
  for stream in pairs(self.streams) do
    if stream.response.socket:get_write_queue_size() > BACKLOG_BYTES then
      return true
    end
  end
  return self.has_stale_stream
end

local function regulate(self)
  local reading = not is_blocked(self)
  if reading == self.reading then
    return
  end
  self.reading = reading
  for name, pipe in pairs(self.outputs) do
    if not reading then
      pipe:read_stop()
    else
      pipe:read_start(function(_, bytes)
        self:on_output(name, bytes)
      end)
    end
  end
end

--- What nobody is attached to is lost.
function Command:on_output(name, bytes)
  if not bytes then
    loop.close(self.outputs[name])
    self.outputs[name] = nil
    return finish_if_over(self)
  end
  for stream in pairs(self.streams) do
    for at = 1, #bytes, CHUNK_BYTES do
      send(stream, { data = { [name] = base64.encode(bytes:sub(at, at + CHUNK_BYTES - 1)) } })
    end
  end
  regulate(self)
end

--- Returns our end as a handle, and theirs as a descriptor.
local function new_pipe(ours, theirs)
  local ends, handle = assert(uv.pipe()), uv.new_pipe()
  handle:open(ends[ours])
  return handle, ends[theirs]
end

--- The process gets no group of its own. `deadline` is when its pid alone is killed.
function Command.start(ask, environment, cwd, deadline)
  local self = setmetatable(
    { config = ask.process, tag = ask.tag, deadline = deadline, streams = {}, outputs = {} },
    Command
  )
  local stdio = {}
  if ask.stdin == false then
    stdio[1] = assert(uv.fs_open("/dev/null", "r", 0))
  else
    self.stdin, stdio[1] = new_pipe("write", "read")
  end
  self.outputs.stdout, stdio[2] = new_pipe("read", "write")
  self.outputs.stderr, stdio[3] = new_pipe("read", "write")
  local args = { "-c", 'exec "$@"', "sh", ask.process.cmd, table.unpack(ask.process.args or {}) }
  local options = { args = args, env = environment, cwd = cwd, stdio = stdio }
  self.handle, self.pid = uv.spawn("/bin/sh", options, function(code, signal)
    self.handle:close()
    self.ending = end_event(code, signal)
    finish_if_over(self)
  end)
  for _, fd in ipairs(stdio) do
    uv.fs_close(fd)
  end
  assert(self.handle, self.pid)
  regulate(self)
  return self
end

function Command:attach(response, keepalive_seconds, deadline)
  local stream = { response = response, keepalive = keepalive_seconds, deadline = deadline }
  reply.open_stream(response)
  send(stream, { start = { pid = self.pid } })
  self.streams[stream] = true
  if self.ended_at then
    send(stream, { ["end"] = self.ending })
    close_stream(self, stream)
  end
end

function Command:signal(name)
  self.signalled = true
  if not self.ending then
    self.handle:kill(name)
  end
  finish_if_over(self)
end

--- `done(problem)` is called once all the bytes have entered the pipe.
function Command:write(bytes, done)
  if not self.stdin or self.stdin:is_closing() then
    return done "stdin is closed or was not enabled"
  end
  self.stdin:write(bytes, done)
end

--- Ends the streams with no closing frame.
function Command:break_streams()
  for stream in pairs(self.streams) do
    stream.response:hang_up()
  end
  self.streams = {}
end

function Command:silence_streams()
  for stream in pairs(self.streams) do
    stream.silent = true
  end
end

function Command:tick(now)
  for stream in pairs(self.streams) do
    if stream.response:is_closed() then
      self.streams[stream] = nil
    elseif stream.deadline and now >= stream.deadline then
      close_stream(self, stream, "deadline_exceeded", "context deadline exceeded")
    elseif now >= stream.spoke + stream.keepalive then
      send(stream, { keepalive = {} })
    end
  end
  if self.deadline and now >= self.deadline then
    self:signal "sigkill"
  end
  regulate(self)
end

return Command
