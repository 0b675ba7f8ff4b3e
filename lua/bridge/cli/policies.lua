-- The policies that a command line names: loading them, and reloading them on SIGHUP.

local core = require "bridge.core"
local exit = require "bridge.cli.exit"
local loader = require "bridge.loader"

local policies = {}

---@param given bridge.Arguments
---@return table<string, string>
function policies.vars(given)
  local vars = {}
  for _, pair in ipairs(given.var) do
    local name, value = pair:match "^([^=]+)=(.*)$"
    vars[exit.unless(exit.USAGE, name, "--var takes NAME=VALUE")] = value
  end
  return vars
end

---@param policy bridge.Policy
function policies.note_shadowing(policy)
  if policy.shadows then
    core.system.log(
      ("using the file ./%s, not the shipped policy of that name"):format(policy.options.name)
    )
  end
end

---A misspelt --var would otherwise leave its default in force.
---@param loaded bridge.Policy[]
---@param vars table<string, string>
local function note_unread_vars(loaded, vars)
  local read = {}
  for _, policy in ipairs(loaded) do
    for _, name in ipairs(policy.summary.vars) do
      read[name] = true
    end
  end
  for name in pairs(vars) do
    if not read[name] then
      core.system.log(
        ("no policy reads --var %s%s"):format(name, require "bridge.suggest"(name, read))
      )
    end
  end
end

---@param loaded bridge.Policy[]
---@return string? problem
local function find_conflict(loaded)
  local owners, secrets = {}, {}
  for _, policy in ipairs(loaded) do
    for _, name in ipairs { policy.summary.url_variable, policy.summary.token_variable } do
      if owners[name] then
        return ("%s and %s both set %s; give each its own agent_env"):format(
          owners[name],
          policy.options.name,
          name
        )
      end
      owners[name] = policy.options.name
    end
    for _, name in ipairs(policy.summary.secret_variables) do
      secrets[name] = policy.options.name
    end
  end
  for _, policy in ipairs(loaded) do
    for _, name in ipairs(policy.summary.pass) do
      if secrets[name] then
        return ("%s passes %s to the agent, but %s reads it as a secret"):format(
          policy.options.name,
          name,
          secrets[name]
        )
      end
    end
  end
end

---Loads every --policy with its secrets, or exits.
---@param given bridge.Arguments
---@return bridge.Policy[]
function policies.load(given)
  local loaded, vars = {}, policies.vars(given)
  for index, name in ipairs(given.policy) do
    local settings = { vars = vars, upstream = index == 1 and given.upstream or nil }
    loaded[index] = exit.unless(exit.USAGE, loader.load(name, settings, true))
    policies.note_shadowing(loaded[index])
  end
  note_unread_vars(loaded, vars)
  local conflict = find_conflict(loaded)
  return exit.unless(exit.USAGE, not conflict and loaded or nil, conflict)
end

---@param holder { policy: bridge.Policy, relay: bridge.core.Relay }
function policies.reload(holder)
  local policy, problem = loader.reload(holder.policy)
  if not policy then
    core.system.log("the old policy stays: " .. problem)
    return
  end
  holder.relay:set_policy(policy.handle)
  holder.policy.handle:close()
  holder.policy = policy
  core.system.log("reloaded " .. policy.options.name)
end

return policies
