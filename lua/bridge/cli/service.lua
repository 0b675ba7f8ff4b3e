-- What the commands that stay up share: signals, doors and the ready file.

local Door = require "bridge.door"
local core = require "bridge.core"
local environment = require "bridge.environment"
local exit = require "bridge.cli.exit"
local policies = require "bridge.cli.policies"

local service = {}

---@class bridge.Signals
---@field hang_up bridge.core.Trap
---@field stops table<integer, bridge.core.Trap>
local Signals = {}
Signals.__index = Signals

---The signals stay caught until bridge exits, so a second one cannot cut a drain short.
---@return bridge.Signals
function service.trap_signals()
  local numbers, trap = core.loop.signals, core.loop.trap
  service.signals = setmetatable({
    hang_up = trap(numbers.HUP),
    stops = { [numbers.TERM] = trap(numbers.TERM), [numbers.INT] = trap(numbers.INT) },
  }, Signals)
  return service.signals
end

---Reloads on SIGHUP, and returns the number of any signal that asks for a stop.
---@param holders { policy: bridge.Policy, relay: bridge.core.Relay }[]
---@return integer?
function Signals:handle(holders)
  if self.hang_up:take() then
    for _, holder in ipairs(holders) do
      policies.reload(holder)
    end
  end
  for number, trap in pairs(self.stops) do
    if trap:take() then
      return number
    end
  end
end

---@class bridge.Doors
---@field [integer] bridge.Door
local Doors = {}
Doors.__index = Doors

---@return string?
function Doors:failure()
  for _, door in ipairs(self) do
    local failure = door:failure()
    if failure then
      return failure
    end
  end
end

function Doors:__close()
  for _, door in ipairs(self) do
    door.relay:stop()
  end
  for _, door in ipairs(self) do
    door:close()
  end
end

---@param text string
---@return string address
---@return integer port
local function parse_listen(text)
  local address, port = text:match "^%[(.*)%]:(%d+)$"
  if not address then
    address, port = text:match "^([%w.]+):(%d+)$"
  end
  address = address == "localhost" and "127.0.0.1" or address
  if not address or tonumber(port) > 65535 or not address:find "^[%x.:]+$" then
    exit.with(exit.USAGE, "--listen takes a numeric address and a port, such as 127.0.0.1:8080")
  end
  return address, math.tointeger(tonumber(port)) --[[@as integer]]
end

---@return bridge.Doors
function service.new_doors()
  return setmetatable({}, Doors)
end

---Opens a door for each policy. --listen's port, --gateway and --queue are the first one's.
---@param doors bridge.Doors
---@param loaded bridge.Policy[]
---@param given bridge.Arguments
function service.open_doors(doors, loaded, given)
  local transport = given.transport or given.queue and "queue" or "direct"
  if given.queue and transport ~= "queue" then
    exit.with(exit.USAGE, "--queue needs --transport queue")
  elseif given.gateway and transport == "direct" then
    exit.with(exit.USAGE, "--gateway needs --transport http2 or queue")
  end
  local address, port = parse_listen(given.listen or "127.0.0.1:0")
  for index, policy in ipairs(loaded) do
    local options = {
      transport = transport,
      address = address,
      environment = environment.without_secrets(loaded),
    }
    if index == 1 then
      options.port, options.gateway, options.queue, options.state =
        port, given.gateway, given.queue, given.state
    end
    doors[index] = exit.unless(exit.FAILED, Door.open(policy, options))
  end
end

---@param path string?
---@param door bridge.Door?
function service.announce(path, door)
  if not path then
    return
  end
  local ready = { pid = core.system.pid() }
  if door then
    ready.gateway_pid = door.gateway and door.gateway:pid() or core.json.null
    ready.transport, ready.url, ready.token = door.transport, door.url, door.token
  end
  local text = core.json.encode(ready):gsub("\\/", "/")
  local written, problem = core.system.write_file(path, text .. "\n", tonumber("600", 8))
  exit.unless(exit.FAILED, written, ("cannot write %s: %s"):format(path, problem))
end

return service
