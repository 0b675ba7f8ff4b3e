-- The conformance cases behind --via. They share one far home, so the guest is uploaded once.

local busted = require "busted"
local conform = require "spec.conformance.init"
local files = require "spec.support.files"
local new_ssh = require "spec.support.ssh"

-- Each gives what must be closed, and the command for a shell in the folder %s.
local SHELLS = {}

function SHELLS.sh()
  local home = files.scratch()
  return home, ("cd %%s && HOME=%s XDG_CACHE_HOME= exec sh"):format(home.path)
end

function SHELLS.ssh()
  local ssh = new_ssh():start_master()
  return ssh, ssh.command .. " box 'cd %s && exec sh'"
end

return function(shell, transport)
  local held, via
  local is_cheap = shell == "sh" and transport == "http2"
  busted.describe("over " .. shell .. (is_cheap and "" or " #unsanitized"), function()
    busted.lazy_setup(function()
      held, via = SHELLS[shell]()
    end)
    busted.lazy_teardown(function()
      held:close()
    end)
    conform {
      name = "shell, on " .. transport,
      transport = transport,
      is_remote = true,
      spec = function(folder)
        return { via = via:format(folder .. "/work") }
      end,
      flags = function(folder)
        return { "--via", via:format(folder .. "/work") }
      end,
    }
  end)
end
