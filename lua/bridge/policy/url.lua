-- Reads the upstream's URL. No message repeats it, because it may hold a password.

---@class bridge.Address
---@field tls boolean
---@field host string
---@field port integer
---@field authority string for the Host header
---@field origin string
---@field base_path string

---@param url string
---@return bridge.Address?
---@return string? problem
return function(url)
  local scheme, authority, path = url:match "^%s*(%a+)://([^/?#%s]*)(%S*)%s*$"
  local default_port = ({ http = 80, https = 443 })[scheme and scheme:lower()]
  if not default_port then
    return nil, "must start with http:// or https://, and have no spaces"
  elseif authority:find("@", 1, true) then
    return nil, "cannot hold a user or password; send those with a secret in upstream.headers"
  elseif not path:find "^[%w/._~!$&'()*+,;=:@%%-]*$" then
    return nil, "can have a plain path, but no query or fragment"
  end
  local written_host, written_port = authority:lower():match "^(%[[%x:.]+%])(.*)$"
  if not written_host then
    written_host, written_port = authority:lower():match "^([%w._-]+)(.*)$"
  end
  local port = written_port == "" and default_port
    or tonumber(written_port and written_port:match "^:(%d+)$" or "")
  if not port or port < 1 or port > 65535 then
    return nil, "has no valid host and port"
  end
  return {
    tls = default_port == 443,
    host = written_host:match "[^][]+",
    port = port,
    authority = port == default_port and written_host or written_host .. ":" .. port,
    origin = ("%s://%s:%d"):format(scheme:lower(), written_host, port),
    base_path = path:match "^(.-)/*$",
  }
end
