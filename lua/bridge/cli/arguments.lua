-- Reads the command line by the grammar.

local exit = require "bridge.cli.exit"
local expect = require "bridge.expect"
local grammar = require "bridge.cli.grammar"
local suggest = require "bridge.suggest"

---Each option under its name, a list if it repeats, and the operands as items.
---@class bridge.Arguments
---@field [string] any
---@field [integer] string

local arguments = {}

local UNITS = { [""] = 1, ms = 0.001, s = 1, m = 60, h = 3600 }

---@param format string
---@param ... any
local function misuse(format, ...)
  exit.with(exit.USAGE, format, ...)
end

---With no command's name, "--" means run and anything else serve.
---@param words string[]
---@return bridge.Command command
---@return integer next_word
function arguments.find_command(words)
  local commands = {}
  for _, command in ipairs(grammar.commands) do
    commands[command.name] = command
  end
  if not words[1]:find "^%-" then
    if not commands[words[1]] then
      misuse('unknown command "%s"%s; see bridge --help', words[1], suggest(words[1], commands))
    end
    return commands[words[1]], 2
  end
  for _, word in ipairs(words) do
    if word == "--" then
      return commands.run, 1
    end
  end
  return commands.serve, 1
end

---@param given bridge.Arguments
---@param name string
---@param value string|true
local function store(given, name, value)
  local option = grammar.options[name]
  local choices = option.choices and table.concat(option.choices, ", ")
  if choices and not (", " .. choices .. ", "):find(", " .. value .. ", ", 1, true) then
    misuse("--%s is one of: %s", name, choices)
  elseif option.repeats then
    table.insert(given[name], value)
  elseif given[name] then
    misuse("--%s is given twice", name)
  else
    given[name] = value
  end
end

---@param command bridge.Command
---@param words string[]
---@param index integer
---@return bridge.Arguments
function arguments.parse(command, words, index)
  local given, known = {}, {}
  for _, name in ipairs(command.options) do
    known["--" .. name] = grammar.options[name]
    given[name] = grammar.options[name].repeats and {} or nil
  end
  while words[index] and words[index] ~= "--" do
    local word = words[index]
    local flag, value = word:match "^(%-%-[^=]+)=(.*)$"
    flag = flag or word
    if word == "--help" or word == "-h" then
      return { help = true }
    elseif known[flag] then
      if known[flag].value and not value then
        index, value = index + 1, words[index + 1]
      end
      if known[flag].value and (value == nil or value == "" or value == "--") then
        misuse("%s needs a value: %s %s", flag, flag, known[flag].value)
      elseif not known[flag].value and value then
        misuse("%s takes no value", flag)
      end
      store(given, flag:sub(3), value or true)
    elseif word:find "^%-." then
      misuse(
        "%s has no option %s%s; see bridge %s --help",
        command.name,
        flag,
        suggest(flag, known),
        command.name
      )
    elseif command.operands == "words" then
      given[#given + 1] = word
    else
      misuse('unexpected word "%s"; a command to run goes after "--"', word)
    end
    index = index + 1
  end
  if words[index + 1] and not command.operands then
    misuse("%s runs no command", command.name)
  end
  return table.move(words, index + 1, #words, #given + 1, given)
end

---@param given bridge.Arguments
---@param option string
---@return number?
function arguments.duration(given, option)
  local number, unit = (given[option] or ""):match "^(%d*%.?%d+)(%a*)$"
  local seconds = number and UNITS[unit] and tonumber(number) * UNITS[unit]
  if given[option] and expect.seconds(seconds) then
    exit.with(exit.USAGE, "--%s takes a positive time, such as 30s, 250ms or 2m", option)
  end
  return seconds
end

return arguments
