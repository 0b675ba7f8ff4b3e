-- The conformance cases in sandboxes of the stand-in for E2B. They share one folder for the guest, so
-- it is uploaded once.

local busted = require "busted"
local conform = require "spec.conformance.init"
local files = require "spec.support.files"
local stand_in = require "spec.support.e2b.init"

local PROFILE = [[
echo "a login's noise"; cd /
export LANG=C.UTF-8 ORDINARY=ordinary REMOVED=removed PLAIN_NAME=x api_key=x PAPERCLIP_LEFTOVER=x
]]

return function(transport)
  local cloud, guests
  local provider = { name = "e2b, on " .. transport, transport = transport, is_remote = true }

  function provider.spec(folder)
    return { provider = "e2b", cwd = folder .. "/work", remote_dir = guests.path }
  end

  function provider.flags(folder)
    return { "--sandbox", "e2b", "--cwd", folder .. "/work", "--remote-dir", guests.path }
  end

  busted.describe("against the stand-in #unsanitized", function()
    busted.lazy_setup(function()
      cloud, guests = stand_in { home_files = { [".profile"] = PROFILE } }, files.scratch()
      provider.prefix = { "env" }
      for name, value in pairs(cloud.env) do
        table.insert(provider.prefix, name .. "=" .. value)
      end
    end)
    busted.lazy_teardown(function()
      cloud:close()
      guests:close()
    end)
    conform(provider)
  end)
end
