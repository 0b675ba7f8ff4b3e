-- Builds a C file of this folder into the build folder, and returns the product's path.

local bridge = require "spec.support.bridge"
local process = require "spec.support.process"
local uv = require "luv"

return function(name, ...)
  local source, product = "spec/support/" .. name .. ".c", bridge.BUILD .. "/spec-" .. name
  local built = uv.fs_stat(product)
  if not built or built.mtime.sec <= uv.fs_stat(source).mtime.sec then
    local partial = ("%s.%d"):format(product, uv.os_getpid()) -- other spec files run meanwhile
    local result = process.run { "cc", "-D_GNU_SOURCE", "-o", partial, source, ... }
    assert(result.code == 0, result.stderr)
    assert(uv.fs_rename(partial, product))
  end
  return product
end
