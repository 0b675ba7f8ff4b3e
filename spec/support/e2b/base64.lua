-- Padded standard base64, independently of the code under test.

local ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

local pair_of, bits_of = {}, {}
for bits = 0, 4095 do
  local first, second = (bits >> 6) + 1, (bits & 63) + 1
  local pair = ALPHABET:sub(first, first) .. ALPHABET:sub(second, second)
  pair_of[bits], bits_of[(">I2"):unpack(pair)] = pair, bits
end

local base64 = {}

function base64.encode(bytes)
  local padding, pieces = -#bytes % 3, {}
  bytes = bytes .. ("\0"):rep(padding)
  for at = 1, #bytes, 3 do
    local bits = (">I3"):unpack(bytes, at)
    pieces[#pieces + 1] = pair_of[bits >> 12]
    pieces[#pieces + 1] = pair_of[bits & 4095]
  end
  return table.concat(pieces):sub(1, -1 - padding) .. ("="):rep(padding)
end

--- Raises an error for anything else.
function base64.decode(text)
  local padding, pieces = #text:sub(-2):match "=*$", {}
  text = text:sub(1, -1 - padding) .. ("A"):rep(padding)
  for at = 1, #text, 4 do
    local first, second = (">I2I2"):unpack(text, at)
    pieces[#pieces + 1] = (">I3"):pack(bits_of[first] << 12 | bits_of[second])
  end
  return table.concat(pieces):sub(1, -1 - padding)
end

return base64
