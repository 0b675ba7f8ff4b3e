-- What is measured.

local bridge = require "spec.support.bridge"
local events = require "spec.bench.events"
local files = require "spec.support.files"
local gibibyte = require "spec.bench.gibibyte"
local interception = require "spec.bench.interception"
local json_check = require "spec.bench.json_check"
local measure = require "spec.bench.measure"
local model_call = require "spec.bench.model_call"
local servers = require "spec.bench.servers"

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
  return function(api, dir)
    if options.is_observed then
      options.args, options.env =
        { "--audit", dir / "audit" }, { OTEL_EXPORTER_OTLP_ENDPOINT = api.url }
    end
    options.upstream = api
    return bridge.serve(options)
  end
end

local WRITERS = 64

-- A write's body is as large as a read's reply.
local WRITE = ('{"text":"%%012d%s"}'):format(("x"):rep(servers.SMALL_BYTES - 23))

local function writing(options)
  return function(api)
    local relay = bridge.serve { upstream = api, args = options.is_named and { "--name", "bench" } }
    relay.writes, relay.is_keyed = WRITE, options.is_named
    measure.fill(relay, WRITERS, options.earlier or 0)
    return relay
  end
end

local function ours_to_https(api)
  return bridge.serve {
    upstream = api.tls,
    extra = ("upstream { tls = { ca = %q } }"):format(api.tls.ca),
  }
end

local function haproxy_to_https(api)
  return servers.haproxy(api.tls)
end

local function paperclip(...)
  local role = { ... }
  return function(api)
    return servers.paperclip(api, table.unpack(role))
  end
end

local function in_bulk(relay, dir)
  return { up = measure.transfer(relay, dir / "large"), down = measure.transfer(relay) }
end

local function to_start()
  local confined = ("'%s' --policy heartbeat.lua -- true"):format(bridge.PATH)
  local start, bare_start = measure.commands(confined, "bwrap --unshare-all --ro-bind / / true")
  return { start = start, bare_start = bare_start }
end

local FEW, MANY = 16, 160
local HTTP2, QUEUE = { transport = "http2" }, { transport = "queue" }
local CROWDED = "… with ten times the connections"

-- The rows of a group with `turns` take them under wrk's load. One with a `title` also has its latency
-- taken, a `variant` of it does not, and both are in the table of relays. In a group with `batches`,
-- each row's `batch` runs that often. In any other, a row's `figures` measures it.
-- stylua: ignore
local GROUPS = {
  {
    turns = 20,
    { key = "pipe", title = "A bare byte pipe in C: the floor", start = servers.pipe },
    { key = "pipe-crowd", variant = CROWDED, start = servers.pipe, connections = MANY },
    { key = "haproxy", title = "HAProxy", start = servers.haproxy },
    { key = "nginx", title = "nginx with Lua", start = servers.nginx },
    { key = "direct", title = "**bridge, direct**", start = ours {} },
    { key = "hook", variant = "… with a `check` hook", start = ours { extra = HOOK } },
    { key = "routes", variant = "… with ten times the routes", start = ours { extra = more_routes() } },
    { key = "direct-crowd", variant = CROWDED, start = ours {}, connections = MANY },
    { key = "observed", variant = "… with the audit log and traces", start = ours { is_observed = true } },
    { key = "write", variant = "… with writes", start = writing {} },
    { key = "http2", title = "**bridge, http2**", start = ours(HTTP2) },
    { key = "http2-crowd", variant = CROWDED, start = ours(HTTP2), connections = MANY },
  },
  {
    turns = 1, -- a relay that polls would go on working between turns
    { key = "queue", title = "**bridge, queue**", start = ours(QUEUE) },
    { key = "queue-crowd", variant = CROWDED, start = ours(QUEUE), connections = MANY },
    { key = "their-http2", title = "Paperclip's own, http2", start = paperclip("host", "http2") },
    { key = "their-queue", title = "Paperclip's own, queue", start = paperclip "shared-folder" },
  },
  {
    turns = 5,
    { key = "named", start = writing { is_named = true }, connections = WRITERS },
    { key = "named-full", start = writing { is_named = true, earlier = 1000000 }, connections = WRITERS },
  },
  {
    turns = 20,
    { key = "https", start = ours_to_https },
    { key = "https-haproxy", start = haproxy_to_https },
    { key = "json", start = json_check.bridge },
    { key = "json-nginx", start = json_check.nginx },
  },
  {
    batches = 5,
    { key = "model", start = model_call.bridge, batch = model_call.at_full_speed },
    { key = "model-nginx", start = model_call.nginx, batch = model_call.at_full_speed },
  },
  {
    batches = 1,
    { key = "paced", start = model_call.bridge, batch = model_call.paced },
    { key = "paced-nginx", start = model_call.nginx, batch = model_call.paced },
    { key = "paced-api", start = model_call.no_relay, batch = model_call.paced },
  },
  {
    batches = 3,
    { key = "kept", start = interception.bridge, batch = interception.kept_alive(4000) },
    { key = "kept-haproxy", start = interception.haproxy, batch = interception.kept_alive(4000) },
    { key = "kept-mitmproxy", start = interception.mitmproxy, batch = interception.kept_alive(200) },
    { key = "fresh", start = interception.bridge, batch = interception.fresh(200) },
    { key = "fresh-haproxy", start = interception.haproxy, batch = interception.fresh(200) },
    { key = "fresh-mitmproxy", start = interception.mitmproxy, batch = interception.fresh(24) },
  },
  {
    batches = 3,
    { key = "gib", start = gibibyte.bridge, batch = gibibyte.up_and_down },
    { key = "gib-pipe", start = gibibyte.pipe, batch = gibibyte.up_and_down },
  },
  {
    { key = "their-bulk", start = paperclip("host", "http2"), figures = in_bulk },
    { key = "bulk", start = ours(HTTP2), figures = in_bulk },
    { key = "events", figures = events },
    { key = "start", figures = to_start },
    { key = "commit", figures = require "spec.bench.commit" },
  },
}

return { groups = GROUPS, connections = FEW }
