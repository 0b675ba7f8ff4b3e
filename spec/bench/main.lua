-- main.lua ROUNDS [KEY…]: measures every row once in each round, so that a change in the machine's
-- speed falls on all of them, and prints the tables of docs/performance.md.

local bridge = require "spec.support.bridge"
local files = require "spec.support.files"
local measure = require "spec.bench.measure"
local report = require "spec.bench.report"
local servers = require "spec.bench.servers"

local ROUNDS, KEYS = math.tointeger(tonumber(arg[1])), { table.unpack(arg, 2) }
local CONNECTIONS, IDLE_SECONDS = 16, 20

local dir = files.scratch { large = servers.json_of_size(servers.LARGE_BYTES) }
local api = servers.api()

-- What one round measures of a row.

local function under_load(relay, row)
  local figures = measure.load(relay, row.connections or CONNECTIONS, 2)
  return { cpu = figures.cpu, rate = figures.rate, memory = measure.peak_bytes(relay) }
end

local function with_latency(relay, row)
  local figures = under_load(relay, row)
  figures.latency = measure.load(relay, 1, 1).latency
  return figures
end

local function in_bulk(relay)
  return { up = measure.transfer(relay, dir / "large"), down = measure.transfer(relay) }
end

local function to_start()
  local confined = ("'%s' --policy heartbeat.lua -- true"):format(bridge.PATH)
  local start, bare_start = measure.commands(confined, "bwrap --unshare-all --ro-bind / / true")
  return { start = start, bare_start = bare_start }
end

-- The rows.

local HOOK = [[
allow "GET /api/issues/{issue}/comments" {
  check = function(request)
    if request.params.issue ~= "PAP-1234" then
      return refuse(403, "This run may read its own issue only.")
    end
  end,
}]]

--- Nine more of each route, branching off at its end and at its start in turn.
local function more_routes()
  local lines = {}
  for methods, path in files.read("policies/heartbeat.lua"):gmatch '\nallow "(%S+) (%S+)"' do
    for copy = 1, 9 do
      local other = copy % 2 == 0 and "/v" .. copy .. path or path .. "/more" .. copy
      lines[#lines + 1] = ('allow "%s %s"'):format(methods, other)
    end
  end
  return table.concat(lines, "\n")
end

local function ours(options)
  return function()
    options.upstream = api
    return bridge.serve(options)
  end
end

local function theirs(start, ...)
  local words = { ... }
  return function()
    return start(api, table.unpack(words))
  end
end

local OBSERVED =
  { args = { "--audit", dir / "audit" }, env = { OTEL_EXPORTER_OTLP_ENDPOINT = api.url } }
local MANY = 10 * CONNECTIONS

-- stylua: ignore
local ROWS = {
  { key = "pipe", title = "A bare byte pipe in C: the floor", start = theirs(servers.pipe), round = with_latency },
  { key = "haproxy", title = "HAProxy", start = theirs(servers.haproxy), round = with_latency },
  { key = "nginx", title = "nginx with Lua", start = theirs(servers.nginx), round = with_latency },
  { key = "direct", title = "**bridge, direct**", start = ours {}, round = with_latency },
  { key = "direct-hook", title = "… with a `check` hook", start = ours { extra = HOOK } },
  { key = "direct-routes", title = "… with ten times the routes", start = ours { extra = more_routes() } },
  { key = "direct-crowd", title = "… with ten times the connections", start = ours {}, connections = MANY },
  { key = "direct-observed", title = "… with the audit log and traces", start = ours(OBSERVED) },
  { key = "their-http2", title = "Paperclip's own, http2",
    start = theirs(servers.paperclip, "host", "http2"), round = with_latency },
  { key = "http2", title = "**bridge, http2**", start = ours { transport = "http2" }, round = with_latency },
  { key = "http2-crowd", title = "… with ten times the connections",
    start = ours { transport = "http2" }, connections = MANY },
  { key = "their-queue", title = "Paperclip's own, queue",
    start = theirs(servers.paperclip, "shared-folder"), round = with_latency },
  { key = "queue", title = "**bridge, queue**", start = ours { transport = "queue" }, round = with_latency },
  { key = "queue-crowd", title = "… with ten times the connections",
    start = ours { transport = "queue" }, connections = MANY },
  { key = "their-bulk", start = theirs(servers.paperclip, "host", "http2"), round = in_bulk },
  { key = "bulk", start = ours { transport = "http2" }, round = in_bulk },
  { key = "start", round = to_start },
}

-- stylua: ignore
local TARGETS = {
  { title = "direct to HAProxy: CPU", measure = "cpu", of = "direct", to = "haproxy", most = 0.85 },
  { title = "direct to nginx with Lua: CPU", measure = "cpu", of = "direct", to = "nginx", most = 0.85 },
  { title = "Paperclip's http2 to bridge's: CPU", measure = "cpu", of = "their-http2", to = "http2", least = 20 },
  { title = "… latency", measure = "latency", of = "their-http2", to = "http2", least = 5 },
  { title = "Paperclip's queue to bridge's: latency",
    measure = "latency", of = "their-queue", to = "queue", least = 150 },
  { title = "bridge's queue to Paperclip's: requests", measure = "rate", of = "queue", to = "their-queue", least = 30 },
  { title = "bridge's http2 to Paperclip's: 10 MiB up", measure = "up", of = "bulk", to = "their-bulk", least = 3 },
  { title = "… 10 MiB down", measure = "down", of = "bulk", to = "their-bulk", least = 3 },
  { title = "A `check` hook to none: CPU", measure = "cpu", of = "direct-hook", to = "direct", most = 1.25 },
  { title = "Ten times the routes: CPU", measure = "cpu", of = "direct-routes", to = "direct", most = 1.3 },
  { title = "A confined `true` to bare bubblewrap",
    measure = "start", of = "start", to = "start", to_measure = "bare_start", most = 2 },
}
for _, each in ipairs {
  { "Ten times the connections, %s: CPU", "cpu", 1.3, "%s-crowd", "%s" },
  { "Peak memory, %s", "memory", 12 << 20, "%s" },
  { "Share of a core when idle, %s", "idle", 0.001, "%s" },
} do
  local title, what, most, of, to = table.unpack(each)
  for _, transport in ipairs(bridge.TRANSPORTS) do
    local target = { title = title:format(transport), measure = what, most = most }
    target.of, target.to = of:format(transport), to and to:format(transport)
    TARGETS[#TARGETS + 1] = target
  end
end

local function is_wanted(row)
  for _, key in ipairs(KEYS) do
    if row.key == key then
      return true
    end
  end
  return #KEYS == 0
end

local relays = {}

local function run()
  local rows, samples = {}, {}
  for _, row in ipairs(ROWS) do
    if is_wanted(row) then
      rows[#rows + 1], samples[row.key], relays[row.key] = row, {}, row.start and row.start()
    end
  end
  -- Round 0 is not counted: it fills the pools, and lets Node and LuaJIT compile.
  for round = 0, ROUNDS do
    io.stderr:write(round == 0 and "warming up\n" or ("round %d of %d\n"):format(round, ROUNDS))
    for _, row in ipairs(rows) do
      for what, figure in pairs((row.round or under_load)(relays[row.key], row)) do
        samples[row.key][what] = samples[row.key][what] or {}
        samples[row.key][what][round] = figure
      end
    end
  end

  if #KEYS == 0 then
    local resting = { direct = relays.direct, http2 = relays.http2, queue = relays.queue }
    for key, share in pairs(measure.idle(resting, IDLE_SECONDS)) do
      samples[key].idle = { share }
    end
  end

  report.relays(rows, samples)
  report.targets(TARGETS, samples)
end

local ok, problem = pcall(run)
for _, relay in pairs(relays) do
  relay:close()
end
api:close()
dir.close()
io.stderr:write(ok and "" or problem .. "\n")
os.exit(ok)
