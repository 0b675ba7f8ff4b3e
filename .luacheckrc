std = "lua54"
max_line_length = 120

stds.bridge_policy = require "docs.editor.luacheck"

files["policies"] = { std = "bridge_policy" }
files["docs/editor/policy.d.lua"] = { allow_defined_top = true, ignore = { "131" }, max_line_length = false }
files["spec"] = { std = "lua54+busted" }
files["**/*.d.lua"] = { unused = false }

-- A variable that exists to be closed is never read.
ignore = { "211/_.*" }
