-- A TLS ClientHello in one record, with a server_name extension for each name given.

return function(...)
  local extensions = string.pack(">I2s2", 43, "\2\3\4")
  for _, name in ipairs { ... } do
    local list = string.pack(">s2", string.pack(">Bs2", 0, name))
    extensions = extensions .. string.pack(">I2s2", 0, list)
  end
  local hello = "\3\3" .. ("r"):rep(32) .. string.pack(">s1s2s1s2", "", "\19\1", "\0", extensions)
  return string.pack(">BI2s2", 22, 0x301, string.pack(">Bs3", 1, hello))
end
