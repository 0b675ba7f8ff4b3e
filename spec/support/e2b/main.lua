-- A stand-in for E2B on one loopback port. Run it from the project's root, after make: it prints its
-- URL, which serves as both E2B_API_URL and E2B_SANDBOX_URL, and stops on SIGTERM or SIGINT. Its key
-- is e2b_standin_key. Commands really run, unconfined, as the user who started it.
--
-- POST /stand-in/NAME with a JSON body steers it; spec.support.e2b.controls lists the names.

-- The core lends its base64, which is too slow in Lua. E2B's SDK checks it in the interop specs.
package.cpath = package.cpath .. ";build/lib/?.so"

local Cloud = require "spec.support.e2b.cloud"
local files = require "spec.support.files"
local listen = require "spec.support.api"
local loop = require "spec.support.loop"
local uv = require "luv"

local function serve()
  local root <close> = files.scratch()
  local cloud, is_stopping = Cloud.new(root.path), false
  local _cleanup <close> = setmetatable({}, {
    __close = function()
      cloud:close()
    end,
  })
  local server <close> = listen(function(request, response)
    cloud:serve(request, response)
  end)
  for _, name in ipairs { "sigterm", "sigint", "sighup" } do
    uv.new_signal():start(name, function()
      is_stopping = true
    end)
  end
  io.write(server.url, "\n"):flush()
  loop.await(function()
    server.requests = {} -- the cloud keeps a lighter record
    cloud:tick()
    return is_stopping
  end, "a signal", math.huge)
end

local ok, problem = xpcall(serve, debug.traceback)
io.stderr:write(ok and "" or problem .. "\n")
os.exit(ok)
