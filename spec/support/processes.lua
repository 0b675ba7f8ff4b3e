-- Looks at this machine's processes from outside any sandbox.

local files = require "spec.support.files"
local uv = require "luv"

local processes = {}

--- The ids of those whose command line, with spaces between its words, `matches` accepts.
function processes.find(matches)
  local found = {}
  for _, name in ipairs(files.list "/proc") do
    local line = name:find "^%d+$" and files.read("/proc/" .. name .. "/cmdline")
    if line and matches((line:gsub("\0$", ""):gsub("\0", " "))) then
      found[#found + 1] = math.tointeger(tonumber(name))
    end
  end
  return found
end

function processes.running(command_line)
  return processes.find(function(line)
    return line == command_line
  end)
end

function processes.count(command_line)
  return #processes.running(command_line)
end

function processes.signal(pid, name)
  assert(pid > 1)
  assert(uv.kill(pid, name))
end

function processes.parent(pid)
  local status = files.read(("/proc/%d/status"):format(pid)) or ""
  return tonumber(status:match "PPid:%s*(%d+)" or "")
end

--- A command that waits for a minute, and that nobody else runs. math.random would not do: under
--- ASan, interpreters that start in the same second draw the same numbers.
function processes.new_sleeper()
  return ("sleep 60.%d"):format(string.unpack("I6", uv.random(6)))
end

processes.FAMILY_SIZE = 4

--- Shell code that leaves four sleepers: a plain child, one in its own session, one that was forked
--- twice, and one that ignores TERM.
function processes.family(sleeper)
  return (("@ & setsid @ & (setsid sh -c '@ &' &); (trap '' TERM; exec @) & "):gsub("@", sleeper))
end

return processes
