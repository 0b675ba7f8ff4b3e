-- Runs a function of a spec as a script that uses the Lua module. It gets a process of its own,
-- because the module's loop and the specs' cannot wait at once.
--
-- The function's upvalues are copied: data, functions and required modules. In it, `assert` is
-- luassert, and a failed assertion fails the spec.

local files = require "spec.support.files"
local process = require "spec.support.process"

local script = {}

local function module_name(value)
  for name, loaded in pairs(package.loaded) do
    if rawequal(loaded, value) then
      return name
    end
  end
end

local function as_source(value)
  local kind, parts = type(value), {}
  if kind ~= "table" and kind ~= "function" then
    return ("%q"):format(value)
  elseif module_name(value) then
    return ("(require %q)"):format(module_name(value))
  elseif kind == "table" then
    for key, item in pairs(value) do
      parts[#parts + 1] = ("[%s] = %s"):format(as_source(key), as_source(item))
    end
    return "{" .. table.concat(parts, ", ") .. "}"
  end
  for index = 1, debug.getinfo(value, "u").nups do
    local name, upvalue = debug.getupvalue(value, index)
    parts[index] = name == "_ENV" and "globals" or as_source(upvalue)
  end
  return ("revive(%q, table.pack(%s))"):format(string.dump(value), table.concat(parts, ", "))
end

local PROLOGUE = [[
local globals = setmetatable({ assert = require "luassert" }, { __index = _G })
local function revive(code, upvalues)
  local revived = load(code)
  for index = 1, upvalues.n do
    debug.setupvalue(revived, index, upvalues[index])
  end
  return revived
end
local function fail(problem)
  return debug.traceback(tostring(problem), 2)
end
io.stdout:setvbuf "no"
]]

--- Starts `body(argument)` from a file in `dir`. Takes process.start's options, and `prefix`.
function script.start(dir, body, argument, options)
  local call = ("assert(xpcall(%s, fail, %s))"):format(as_source(body), as_source(argument))
  local argv = { table.unpack(options.prefix or {}) }
  argv[#argv + 1] = "lua5.4"
  argv[#argv + 1] = files.write(dir / "script.lua", PROLOGUE .. call)
  return process.start(argv, options)
end

return script
