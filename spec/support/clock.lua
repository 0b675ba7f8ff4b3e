-- Controls clock.c. Start bridge with `env`; then `advance` lets its time pass at once. The guest is
-- static, so a gateway that bridge starts keeps the real time.

local compile = require "spec.support.compile"
local files = require "spec.support.files"
local uv = require "luv"

local Clock = {}
Clock.__index = Clock

function Clock:advance(seconds)
  self.ahead_ms = self.ahead_ms + math.floor(seconds * 1000)
  assert(uv.fs_symlink((self.stands and "=" or "") .. self.ahead_ms, self.dir / "next"))
  assert(uv.fs_rename(self.dir / "next", self.dir / "ahead"))
end

--- From now on only `advance` moves it. It first leaps a little, so that it never goes back.
function Clock:stop()
  self.stands = true
  self:advance(uv.hrtime() / 1e9 + 5)
end

function Clock:__close()
  self.dir:close()
end

--- `preloaded` is another library that bridge is to have.
return function(preloaded)
  local dir, library = files.scratch(), compile("clock", "-shared", "-fPIC")
  local env =
    { LD_PRELOAD = table.concat({ library, preloaded }, " "), CLOCK_AHEAD = dir / "ahead" }
  return setmetatable({ dir = dir, env = env, ahead_ms = 0 }, Clock)
end
