-- Prints the man page or a shell's completion, drawn from the grammar that --help is drawn from.
-- Usage: generate.lua TEMPLATE SHIPPED-POLICY...
-- Each @SLOT@ of bridge.KIND.in is filled by the module for that kind.

local FILLERS = { ["1"] = "packaging.man", bash = "packaging.bash", zsh = "packaging.zsh" }

local slots = require(FILLERS[arg[1]:match "(%w+)%.in$"])
slots.POLICIES = table.concat(arg, " ", 2):gsub("%S*/", "")

local template <close> = assert(io.open(arg[1]))
assert(io.write((template:read("a"):gsub("@(%u+)@", function(name)
  return assert(slots[name], name)
end))))
