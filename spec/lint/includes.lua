-- Checks that each folder of csrc/ includes only what lies below it, and that each outside library
-- is used where it belongs. Arguments: the files.

local below = {
  base = "",
  http = "base",
  policy = "base http",
  io = "base",
  relay = "base http policy io",
  listener = "base http policy io relay",
  h2 = "base http policy io relay",
  queue = "base http policy io relay",
  upstream = "base http policy io relay",
  proxy = "base http io upstream",
  observe = "base http policy io relay",
  proc = "base io",
  link = "base io",
  confine = "base",
  bind = "base http policy io relay listener h2 queue upstream proxy proc link observe confine",
  main = "base proc confine bind",
}

-- bind/ may also read a library's version.
local users = {
  ["^uv%.h"] = "io",
  ["^llhttp"] = "http bind",
  ["^nghttp2/"] = "h2 bind",
  ["^openssl/"] = "upstream",
  ["^seccomp%.h"] = "confine",
  ["^l[au][ua].*%.h"] = "bind main",
}

local function among(word, words)
  return (" " .. words .. " "):find(" " .. word .. " ", 1, true)
end

local function is_allowed(folder, quote, header)
  local target = header:match "^(%w+)/" or "?"
  if quote == '"' then
    local private = header:find "/internal%.h$"
    return target == folder or not private and among(target, below[folder] or "")
  end
  for pattern, folders in pairs(users) do
    if header:find(pattern) and not among(folder, folders) then
      return false
    end
  end
  return true
end

local clean = true
for _, path in ipairs(arg) do
  local folder, number = path:match "^csrc/(%w+)/", 0
  for line in io.lines(path) do
    local quote, header = line:match '^#include ([<"])([^>"]+)'
    number = number + 1
    if header and not is_allowed(folder, quote, header) then
      io.stderr:write(("%s:%d: csrc/%s may not include %s\n"):format(path, number, folder, header))
      clean = false
    end
  end
end
os.exit(clean)
