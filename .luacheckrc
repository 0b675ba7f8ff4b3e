std = "lua54"
max_line_length = 120

stds.policy = {
  read_globals = {
    "accepts", "agent_env", "allow", "deny", "env", "include", "limits", "log", "null", "outcome",
    "refuse", "request_headers", "response_headers", "secret", "spans", "upstream", "var",
    "KiB", "MiB", "minutes", "ms", "seconds",
  },
}

files["policies"] = { std = "lua54+policy" }
files["spec"] = { std = "lua54+busted" }
files["**/*.d.lua"] = { unused = false }

-- A variable that exists to be closed is never read.
ignore = { "211/_.*" }
