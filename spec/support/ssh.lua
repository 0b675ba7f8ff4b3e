-- A real OpenSSH server with no port: ssh starts `sshd -i` as its ProxyCommand. The host is "box".

local files = require "spec.support.files"
local loop = require "spec.support.loop"
local process = require "spec.support.process"
local uv = require "luv"

local SERVER = [[
HostKey @/host_key
AuthorizedKeysFile @/key.pub
StrictModes no
UsePAM no
PermitUserRC no
MaxSessions 64
AcceptEnv *
SetEnv HOME=@/home
]]

local CLIENT = [[
Host box
  ProxyCommand /usr/sbin/sshd -i -f @/server -E @/log
  IdentityFile @/key
  IdentityAgent none
  UserKnownHostsFile @/known_hosts
  KexAlgorithms curve25519-sha256
  BatchMode yes
  SendEnv ORDINARY REMOVED LANG TMPDIR PLAIN_NAME api_key PAPERCLIP_*
  ControlPath @/master
]]

local Ssh = {}
Ssh.__index = Ssh

--- From now on, each ssh shares one connection.
function Ssh:start_master()
  self.master = process.start { "ssh", "-F", self.dir / "client", "-MN", "box" }
  loop.await(function()
    assert(not self.master.exited, self.master.stderr)
    return files.exists(self.dir / "master")
  end, "ssh's control master")
  return self
end

function Ssh:close()
  local _ <close> = self.dir
  if self.master then
    self.master:close()
  elseif files.exists(self.dir / "master") then
    process.run { "ssh", "-F", self.dir / "client", "-O", "exit", "box" }
  end
end

Ssh.__close = Ssh.close

--- `command` is ssh with this configuration, to be followed by options and "box".
return function()
  local dir = files.scratch()
  if uv.getuid() == 0 then
    files.make_folder "/run/sshd" -- root's sshd needs it, and only its service makes it
  end
  for _, name in ipairs { "key", "host_key" } do
    assert(process.run({ "ssh-keygen", "-qt", "ed25519", "-N", "", "-f", dir / name }).code == 0)
  end
  files.make_folder(dir / "home")
  files.write(dir / "known_hosts", "box " .. files.read(dir / "host_key.pub"))
  files.write(dir / "server", (SERVER:gsub("@", dir.path)))
  files.write(dir / "client", (CLIENT:gsub("@", dir.path)))
  return setmetatable({ dir = dir, command = "ssh -F " .. dir / "client" }, Ssh)
end
