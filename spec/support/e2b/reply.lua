-- The shapes of E2B's answers. `response` is one of spec.support.api.

local cjson = require "cjson"

local reply = {}

local STATUS_OF = {
  invalid_argument = 400,
  unauthenticated = 401,
  not_found = 404,
  already_exists = 409,
  internal = 500,
  unimplemented = 501,
}

--- cjson cannot tell an empty list from an empty object.
function reply.list(values)
  return values[1] and cjson.encode(values) or "[]"
end

--- `value` may be JSON text already.
function reply.json(response, status, value, headers)
  headers = headers or {}
  headers["content-type"] = "application/json"
  response:send(status, type(value) == "string" and value or cjson.encode(value), headers)
end

function reply.empty(response)
  response:head(204)
end

--- From the control plane or the proxy, whose `code` is a number.
function reply.error(response, status, message)
  reply.json(response, status, { code = status, message = message })
end

--- From a unary call of envd, whose `code` is a word.
function reply.rpc_error(response, code, message)
  reply.json(response, STATUS_OF[code], { code = code, message = message })
end

function reply.open_stream(response)
  response:head(
    200,
    { ["content-type"] = "application/connect+json", ["transfer-encoding"] = "chunked" }
  )
end

--- Frames ignore chunk boundaries, so each is split inside its header.
function reply.frame(response, value, flag)
  local frame = (">Bs4"):pack(flag or 0, cjson.encode(value))
  response:chunk(frame:sub(1, 3)):chunk(frame:sub(4))
end

function reply.close_stream(response, code, message)
  reply.frame(response, { error = code and { code = code, message = message } }, 2)
  response:chunk ""
end

--- A streaming call fails under status 200.
function reply.refuse_stream(response, code, message)
  reply.open_stream(response)
  reply.close_stream(response, code, message)
end

return reply
