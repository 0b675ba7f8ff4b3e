-- Work in Lua that must go on during every wait, as the core's own does.

local background = {}

---Each never waits, and returns how many seconds may pass before it is called again.
---@type table<any, fun(owner: any): number>
background.chores = {}

---@return number seconds
function background.run()
  local soonest = math.huge
  for owner, chore in pairs(background.chores) do
    soonest = math.min(soonest, chore(owner))
  end
  return soonest
end

return background
