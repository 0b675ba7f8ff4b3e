-- The slots of bridge.bash.in.

local grammar = require "bridge.cli.grammar"
local offers = require "packaging.offers"

---@param offer bridge.Offer
---@return string
local function quote(offer)
  return type(offer) == "table" and ("'words %s'"):format(table.concat(offer, " ")) or offer --[[@as string]]
end

local names, arms, values = {}, {}, {}

for _, command in ipairs(offers.commands) do
  local flags, operands, rest = {}, {}, "nothing"
  for index, name in ipairs(command.options) do
    flags[index] = "--" .. name
  end
  for index, operand in ipairs(offers.for_operands(command)) do
    operands[index] = quote(operand.offer)
    rest = operand.repeats and operands[index] or rest
  end
  names[#names + 1] = command.name ~= "" and command.name or nil
  arms[#arms + 1] = ("    '%s') flags='%s' operands=(%s) rest=%s ;;"):format(
    command.name,
    table.concat(flags, " "),
    table.concat(operands, " "),
    rest
  )
end

for name, option in pairs(grammar.options) do
  values[#values + 1] = option.value
    and ("    [--%s]=%s"):format(name, quote(offers.for_option(name)))
end
table.sort(values)

return {
  NAMES = table.concat(names, " "),
  COMMANDS = table.concat(arms, "\n"),
  VALUES = table.concat(values, "\n"),
}
