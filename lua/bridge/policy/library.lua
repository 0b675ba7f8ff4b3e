-- The part of Lua's own library that a policy gets: nothing that does I/O, loads code, or escapes
-- the budgets.

local native = require "bridge.policy.native"
local source = require "bridge.policy.source"

local library = {}

for name in
  ("assert error ipairs next pairs rawequal rawget rawlen select tonumber tostring type"):gmatch "%S+"
do
  library[name] = _G[name]
end

-- Copies, so that a policy cannot change what the compiler uses.
for _, name in ipairs { "math", "string", "table", "utf8" } do
  library[name] = {}
  for key, value in pairs(_G[name]) do
    library[name][key] = value
  end
end

library.pcall = native.pcall

---@param handler function
---@param ok boolean
---@param ... any
---@return boolean, any ...
local function handle(handler, ok, ...)
  if ok then
    return true, ...
  end
  return false, (handler((...)))
end

---Lua's own would run the handler inside the budget's error, where nothing is counted.
---@param action function
---@param handler function
---@param ... any
---@return boolean, any ...
function library.xpcall(action, handler, ...)
  return handle(handler, native.pcall(action, ...))
end

---@param value table
---@param metatable table?
---@return table
function library.setmetatable(value, metatable)
  if type(metatable) == "table" and rawget(metatable, "__gc") ~= nil then
    source.fail "a policy cannot have finalisers, because no budget applies to them"
  end
  return setmetatable(value, metatable)
end

---@param value any
---@return any
function library.getmetatable(value)
  return type(value) == "table" and getmetatable(value) or nil
end

---@param ... any
---@return string
local function join(...)
  local words = table.pack(...)
  for index = 1, words.n do
    words[index] = tostring(words[index])
  end
  return table.concat(words, " ")
end

---Both write to stderr, because stdout is the agent's.
---@param ... any
function library.log(...)
  native.system.log(join(...))
end

---@param ... any
function library.print(...)
  native.system.log(("%s: %s"):format(source.where() or "policy", join(...)))
end

return library
