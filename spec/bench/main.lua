-- main.lua ROUNDS [KEY…]: measures every row of the plan once in each round, and prints the tables
-- of docs/performance.md.

local files = require "spec.support.files"
local measure = require "spec.bench.measure"
local plan = require "spec.bench.plan"
local report = require "spec.bench.report"
local servers = require "spec.bench.servers"

local ROUNDS, KEYS = math.tointeger(tonumber(arg[1])), { table.unpack(arg, 2) }
local LOAD_SECONDS, IDLE_SECONDS = 2, 20

local dir = files.scratch { large = servers.json_of_size(servers.LARGE_BYTES) }
local api = servers.api()
local rows, relays, samples = {}, {}, {}

local function is_wanted(row)
  return #KEYS == 0 or (" %s "):format(table.concat(KEYS, " ")):find(" " .. row.key .. " ", 1, true)
end

local function record(key, round, figures)
  for what, figure in pairs(figures) do
    samples[key][what] = samples[key][what] or {}
    samples[key][what][round] = figure
  end
end

local function measure_group(group, round)
  local loads = {}
  for _, row in ipairs(group) do
    local relay = relays[row.key]
    if is_wanted(row) and row.figures then
      record(row.key, round, row.figures(relay, dir))
    elseif is_wanted(row) then
      loads[#loads + 1] =
        { row = row, relay = relay, connections = row.connections or plan.connections }
    end
  end
  measure.in_turns(loads, LOAD_SECONDS, group.turns or 0)
  for _, load in ipairs(loads) do
    record(load.row.key, round, {
      cpu = load.cpu,
      rate = load.rate,
      memory = measure.peak_bytes(load.relay),
      latency = load.row.title and measure.latency(load.relay),
    })
  end
end

local function run()
  for _, group in ipairs(plan.groups) do
    for _, row in ipairs(group) do
      if is_wanted(row) then
        rows[#rows + 1], samples[row.key], relays[row.key] =
          row, {}, row.start and row.start(api, dir)
      end
    end
  end
  -- Round 0 is not counted: it fills the pools, and lets Node and LuaJIT compile.
  for round = 0, ROUNDS do
    io.stderr:write(round == 0 and "warming up\n" or ("round %d of %d\n"):format(round, ROUNDS))
    for _, group in ipairs(plan.groups) do
      measure_group(group, round)
    end
  end
  if #KEYS == 0 then
    local resting = { direct = relays.direct, http2 = relays.http2, queue = relays.queue }
    for key, share in pairs(measure.idle(resting, IDLE_SECONDS)) do
      record(key, 1, { idle = share })
    end
  end
  report.relays(rows, samples)
  report.targets(plan.targets, samples)
end

local ok, problem = pcall(run)
for _, relay in pairs(relays) do
  relay:close()
end
api:close()
dir.close()
io.stderr:write(ok and "" or problem .. "\n")
os.exit(ok)
