-- As much of HPACK (RFC 7541) as a peer needs that has turned the dynamic table off.

local hpack = {}

local STATIC = {}
for entry in
  ([[:authority :method=GET :method=POST :path=/ :path=/index.html :scheme=http :scheme=https
  :status=200 :status=204 :status=206 :status=304 :status=400 :status=404 :status=500
  accept-charset accept-encoding accept-language accept-ranges accept access-control-allow-origin
  age allow authorization cache-control content-disposition content-encoding content-language
  content-length content-location content-range content-type cookie date etag expect expires from
  host if-match if-modified-since if-none-match if-range if-unmodified-since last-modified link
  location max-forwards proxy-authenticate proxy-authorization range referer refresh retry-after
  server set-cookie strict-transport-security transfer-encoding user-agent vary via
  www-authenticate]]):gmatch "%S+"
do
  STATIC[#STATIC + 1] = { entry:match "^([^=]+)=?(.*)$" }
end

-- The Huffman code is canonical, so the symbols of each length define it. These are the short ones.
local SYMBOLS_BY_LENGTH = {
  [5] = "012aceiost",
  [6] = " %-./3456789=A_bdfghlmnpru",
  [7] = ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
  [8] = "&*,;XZ",
  [10] = '!"()?',
  [11] = "'+|",
  [12] = "#>",
  [13] = "\0$@[]~",
  [14] = "^}",
  [15] = "<`{",
}

-- Keyed by the code with a 1 bit in front.
local SYMBOLS, next_code = {}, 0
for length = 5, 15 do
  for symbol in (SYMBOLS_BY_LENGTH[length] or ""):gmatch "." do
    SYMBOLS[1 << length | next_code], next_code = symbol, next_code + 1
  end
  next_code = next_code << 1
end

local function expand(bytes)
  local symbols, code = {}, 1
  for at = 1, #bytes do
    for bit = 7, 0, -1 do
      code = code << 1 | bytes:byte(at) >> bit & 1
      if SYMBOLS[code] then
        symbols[#symbols + 1], code = SYMBOLS[code], 1
      end
    end
  end
  assert(code < 256, "a Huffman code that this peer does not know")
  return table.concat(symbols)
end

local function read_number(block, at, bits)
  local number, shift = block:byte(at) & (1 << bits) - 1, 0
  local more = number == (1 << bits) - 1
  while more do
    at = at + 1
    number, shift = number + ((block:byte(at) & 127) << shift), shift + 7
    more = block:byte(at) > 127
  end
  return number, at + 1
end

local function read_string(block, at)
  local size, start = read_number(block, at, 7)
  local bytes = block:sub(start, start + size - 1)
  return block:byte(at) > 127 and expand(bytes) or bytes, start + size
end

function hpack.decode(block)
  local headers, at = {}, 1
  while at <= #block do
    local first = block:byte(at)
    local bits = first >= 128 and 7 or first >= 64 and 6 or first >= 32 and 5 or 4
    local index, name
    index, at = read_number(block, at, bits)
    if bits == 7 then
      headers[STATIC[index][1]] = STATIC[index][2]
    elseif bits ~= 5 then -- which would be a new size for the table
      if index == 0 then
        name, at = read_string(block, at)
      end
      headers[name or STATIC[index][1]], at = read_string(block, at)
    end
  end
  return headers
end

local function literal(text)
  local length, rest = string.char(math.min(#text, 127)), #text - 127
  while rest >= 0 do
    length = length .. string.char(rest & 127 | (rest > 127 and 128 or 0))
    rest = rest > 127 and rest >> 7 or -1
  end
  return length .. text
end

--- A value that is false is left out, and a list repeats its header. Pseudo-headers come first.
function hpack.encode(headers)
  local fields = {}
  for name, values in pairs(headers) do
    for _, value in ipairs(type(values) == "table" and values or { values or nil }) do
      local field = "\0" .. literal(name) .. literal(tostring(value))
      table.insert(fields, name:find "^:" and 1 or #fields + 1, field)
    end
  end
  return table.concat(fields)
end

return hpack
