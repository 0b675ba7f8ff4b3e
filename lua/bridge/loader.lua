-- Finds and loads policies.

local core = require "bridge.core"

local loader = {}

---@class bridge.Policy
---@field handle bridge.core.Policy
---@field summary bridge.PolicySummary
---@field options bridge.LoadOptions
---@field shadows boolean whether it is a file with a shipped policy's name

---@param name string
---@return boolean
function loader.is_shipped(name)
  return core.system.shipped_policy((name:gsub("%.lua$", "")) .. ".lua") ~= nil
end

---@param options bridge.LoadOptions
---@param with_secrets boolean
---@return bridge.Policy?
---@return string? error
local function compile(options, with_secrets)
  local handle, result = core.policy.load(core.json.encode(options), with_secrets)
  if not handle then
    return nil, result
  end
  local summary = core.json.decode(result, #result)
  if with_secrets and not summary.origin then
    handle:close()
    return nil,
      options.name .. ": the policy has no upstream { url = ... }; add one, or give --upstream"
  end
  return {
    handle = handle,
    summary = summary,
    options = options,
    shadows = not options.shipped and loader.is_shipped(options.name),
  }
end

---Loads the file `name`, or failing that the shipped policy.
---@param name string
---@param settings { vars?: table<string, string>, env?: table<string, string>, upstream?: string, shipped?: boolean }
---@param for_serving boolean whether it needs an upstream and its secrets
---@return bridge.Policy?
---@return string? error
function loader.load(name, settings, for_serving)
  local shipped = settings.shipped or (core.system.kind(name) ~= "file" and loader.is_shipped(name))
  return compile({
    name = name,
    shipped = shipped,
    vars = settings.vars,
    env = settings.env,
    upstream = settings.upstream,
  }, for_serving)
end

---Loads the same source again: a file that has appeared since does not replace a shipped policy.
---@param policy bridge.Policy
---@return bridge.Policy?
---@return string? error
function loader.reload(policy)
  return compile(policy.options, true)
end

return loader
