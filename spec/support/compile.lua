-- Builds a C file of this folder into the build folder, and returns the product's path.

local bridge = require "spec.support.bridge"
local process = require "spec.support.process"
local uv = require "luv"

return function(name, ...)
  local source, product = "spec/support/" .. name .. ".c", bridge.BUILD .. "/spec-" .. name
  local built = uv.fs_stat(product)
  if not built or built.mtime.sec <= uv.fs_stat(source).mtime.sec then
    local result = process.run { "cc", "-D_GNU_SOURCE", "-o", product, source, ... }
    assert(result.code == 0, result.stderr)
  end
  return product
end
