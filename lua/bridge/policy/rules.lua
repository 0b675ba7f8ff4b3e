-- Decides which rule owns each method of each route's shape.

local source = require "bridge.policy.source"

---@param methods table<string, true>
---@return string[]
local function sorted(methods)
  local list = {}
  for method in pairs(methods) do
    list[#list + 1] = method
  end
  table.sort(list)
  return list
end

---Gives each route the methods that it still owns, and returns all rules.
---@param units bridge.Unit[] each after those that it includes
---@return bridge.Rule[]
return function(units)
  local rules, owners = {}, {}
  for _, unit in ipairs(units) do
    table.move(unit.rules, 1, #unit.rules, #rules + 1, rules)
  end
  -- Includers first, so that two included rules may tie if the includer replaces both.
  for index = #units, 1, -1 do
    for _, rule in ipairs(units[index].rules) do
      local methods = sorted(rule.methods)
      for _, route in ipairs(rule.routes) do
        route.methods = {}
        for _, method in ipairs(methods) do
          local key = (rule.deny and "deny " or "allow ") .. method .. route.shape
          local owner = owners[key]
          if not owner then
            owners[key] = rule
            table.insert(route.methods, method)
          elseif not (rule.deny or owner == rule or owner.unit.includes[rule.unit]) then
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
    end
  end
  return rules
end
