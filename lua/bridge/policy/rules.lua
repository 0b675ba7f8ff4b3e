-- Decides which rule owns each method of each route's shape.

local native = require "bridge.policy.native"
local source = require "bridge.policy.source"

---The rule that has each shape, by method.
---@alias bridge.Owners table<string, table<string, bridge.Rule>>

---@return bridge.Owners
local function new_owners()
  local owners = {}
  for method in pairs(native.methods) do
    owners[method] = {}
  end
  return owners
end

---@param methods string[]
---@param lost string
---@return string[]
local function without(methods, lost)
  local rest = {}
  for _, method in ipairs(methods) do
    rest[#rest + 1] = method ~= lost and method or nil
  end
  return rest
end

---@param owners bridge.Owners
---@param rule bridge.Rule
---@param route bridge.Route
local function claim(owners, rule, route)
  for _, method in ipairs(route.methods) do
    local owner = owners[method][route.shape]
    if not owner then
      owners[method][route.shape] = rule
    elseif rule.deny or owner == rule or owner.unit.includes[rule.unit] then
      route.methods = without(route.methods, method)
    else
      source.fail_at(
        rule.where,
        "this rule ties with %s: both match %s %s",
        owner.where,
        method,
        owner.path
      )
    end
  end
end

---Leaves each route the methods that it still owns, and returns all rules.
---@param units bridge.Unit[] each after those that it includes
---@return bridge.Rule[]
return function(units)
  local rules, allows, denies = {}, new_owners(), new_owners()
  for _, unit in ipairs(units) do
    table.move(unit.rules, 1, #unit.rules, #rules + 1, rules)
  end
  -- Includers first, so that two included rules may tie if the includer replaces both.
  for index = #units, 1, -1 do
    for _, rule in ipairs(units[index].rules) do
      for _, route in ipairs(rule.routes) do
        claim(rule.deny and denies or allows, rule, route)
      end
    end
  end
  return rules
end
