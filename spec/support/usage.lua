-- What a process holds, as the kernel counts it.

local files = require "spec.support.files"

local usage = {}

--- A field of /proc/PID/status, such as VmHWM, in MiB.
function usage.memory(pid, field)
  local status = assert(files.read(("/proc/%d/status"):format(pid)), "the process has gone")
  return tonumber(status:match(field .. ":%s*(%d+) kB")) / 1024
end

function usage.descriptors(pid)
  return #files.list(("/proc/%d/fd"):format(pid))
end

--- The pids of a relay from bridge.serve, by role.
function usage.halves(relay)
  return { host = relay.pid, gateway = math.type(relay.gateway_pid) and relay.gateway_pid }
end

return usage
