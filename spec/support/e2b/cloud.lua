-- The stand-in's state and its one port: records each request, applies a fault if one is waiting,
-- and passes the request to the control plane or to envd.

local cjson = require "cjson"
local control_plane = require "spec.support.e2b.control_plane"
local envd = require "spec.support.e2b.envd"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local reply = require "spec.support.e2b.reply"

local RECORDED_BODY_BYTES = 8 << 10

local Cloud = {}
Cloud.__index = Cloud

function Cloud.new(root)
  return setmetatable({
    root = root,
    sandboxes = {},
    created_by_key = {},
    requests = {},
    faults = {},
    held = {},
    settings = {
      api_key = "e2b_standin_key",
      templates = { base = true },
      envd_version = "0.6.13",
      longest_life = 3600,
      quota = 20,
      v2 = true, -- false: only the older create and connect
      idempotency = false, -- whether Idempotency-Key is honoured
      home_files = {}, -- what each new home holds, by relative path
    },
  }, Cloud)
end

function Cloud:add(sandbox)
  table.insert(self.sandboxes, sandbox)
  for name, text in pairs(self.settings.home_files) do
    files.write(sandbox:resolve(name), text)
  end
end

function Cloud:find(id)
  for _, sandbox in ipairs(self.sandboxes) do
    if sandbox.id == id and sandbox.state ~= "gone" then
      return sandbox
    end
  end
end

local function unescape(text)
  return (
    text:gsub("%+", " "):gsub("%%(%x%x)", function(hex)
      return string.char(tonumber(hex, 16))
    end)
  )
end

local function parse(request)
  local content_type = request.headers["content-type"]
  request.path, request.query, request.json = request.target:match "^[^?]*", {}, {}
  for name, value in request.target:gmatch "[?&]([^=&]+)=([^&]*)" do
    request.query[name] = unescape(value)
  end
  if content_type == "application/connect+json" then
    request.json = cjson.decode(((">xs4"):unpack(request.body)))
  elseif content_type == "application/json" and request.body ~= "" then
    request.json = cjson.decode(request.body)
  end
end

local function record(self, request, plane)
  local is_short = #request.body <= RECORDED_BODY_BYTES
  table.insert(self.requests, {
    operation = request.operation or "unknown",
    plane = plane == envd and "envd" or "control",
    target = request.target,
    headers = request.headers,
    json = is_short and request.json or nil,
    size = #request.body,
    has_key = (table.concat(request.header_lines) .. request.target .. request.body):find(
      self.settings.api_key,
      1,
      true
    ) ~= nil,
    at = loop.now(),
  })
end

local function take_fault(self, request)
  for _, fault in ipairs(self.faults) do
    local matches = fault.on == request.operation
      and request.body:find(fault.containing or "", 1, true)
    if matches and (fault.skip or 0) > 0 then
      fault.skip = fault.skip - 1
    elseif matches and (fault.times or 1) > 0 then
      fault.times = (fault.times or 1) - 1
      return fault
    end
  end
end

--- A response whose bytes go nowhere.
local function muted(response)
  return setmetatable({
    write = function(self)
      return self
    end,
  }, { __index = response })
end

local function inject(self, fault, response, serve)
  if fault.after then
    serve(muted(response))
  end
  if fault.status then
    local body = fault.body or { code = fault.status, message = fault.message or "injected" }
    reply.json(response, fault.status, body, fault.headers)
  elseif fault.raw then
    response:write(fault.raw):hang_up()
  elseif fault.drop then
    response:hang_up()
  elseif fault.hold then
    table.insert(self.held, function()
      serve(response)
    end)
  end
end

local controls = {}

function controls.settings(self, changes)
  for name, value in pairs(changes) do
    assert(self.settings[name] ~= nil, name)
    self.settings[name] = value
  end
end

function controls.fault(self, fault)
  table.insert(self.faults, fault)
end

function controls.heal(self)
  local held = self.held
  self.faults, self.held = {}, {}
  for _, serve in ipairs(held) do
    serve()
  end
end

function controls.requests(self)
  return self.requests
end

function controls.sandboxes(self)
  local all = {}
  for index, sandbox in ipairs(self.sandboxes) do
    local stale_streams = 0
    for _, command in pairs(sandbox.commands) do
      stale_streams = stale_streams + (command.has_stale_stream and 1 or 0)
    end
    all[index] = {
      id = sandbox.id,
      state = sandbox.state,
      home = sandbox.home,
      tmp = sandbox.folder .. "/tmp",
      template = sandbox.template,
      seconds_left = sandbox.ends - loop.now(),
      stale_streams = stale_streams,
      pids = sandbox:pids(),
    }
  end
  return all
end

function controls.expire(self)
  for _, sandbox in ipairs(self.sandboxes) do
    sandbox.ends = loop.now()
    sandbox:tick(sandbox.ends)
  end
end

for _, action in ipairs { "break_streams", "silence_streams" } do
  controls[action] = function(self)
    for _, sandbox in ipairs(self.sandboxes) do
      for _, command in pairs(sandbox.commands) do
        command[action](command)
      end
    end
  end
end

local function route(self, request, response)
  parse(request)
  local control = controls[request.path:match "^/stand%-in/(.*)$"]
  if control then
    return reply.json(response, 200, control(self, request.json) or {})
  end
  local plane = request.path:find "/sandboxes" and control_plane or envd
  request.operation = plane.operation(request)
  record(self, request, plane)
  if not request.operation then
    return reply.error(response, 404, "no such route")
  end
  local fault = take_fault(self, request)
  if not fault then
    return plane.serve(self, request, response)
  end
  inject(self, fault, response, function(to)
    plane.serve(self, request, to)
  end)
end

function Cloud:serve(request, response)
  local ok, problem = pcall(route, self, request, response)
  if not ok then
    reply.error(response, 500, "the stand-in failed: " .. problem)
  end
end

function Cloud:tick()
  for _, sandbox in ipairs(self.sandboxes) do
    sandbox:tick(loop.now())
  end
end

function Cloud:close()
  for _, sandbox in ipairs(self.sandboxes) do
    if sandbox.state ~= "gone" then
      sandbox:kill()
    end
  end
end

return Cloud
