-- What a hook reads with json() and writes with to_json.

local each_transport = require "spec.support.each_transport"
local outcome = require "spec.support.outcome"
local policy = require "spec.support.policy"
local random = require "spec.support.random"

--- A function that sends a body, and gives what the Lua expression makes of its value, `v`.
local function evaluator(expression)
  local loaded = policy.load(([[
    allow "POST /a" {
      body = 32 * MiB,
      check = function(request) request.json() end,
      after = function(request) local v = request.json() return { body = tostring(%s) } end,
    }]]):format(expression))
  return function(body)
    local decision = loaded:decide("POST /a", { body = body, reply = {} })
    return decision.reply and decision.reply.body or decision.error or "it failed"
  end
end

local rewrite = evaluator "to_json(v)"
local PADDING = (" "):rep(70000) -- which makes a table wait until it is used
local SHORT_PADDING = (" "):rep(300) -- which does so for the longest one at the top

local function object_of(count)
  return random.list(count, count, function(index)
    return ('"k%d":0'):format(index)
  end)
end

local PAY =
  'allow "POST /pay" { check = function(request) return request.json().to == 9007199254740992 end }'

each_transport("a check on json()", PAY, function(world)
  local function pay(body)
    return outcome.of(world.relay:post("/pay", body))
  end

  it("judges the value that the API reads", function()
    assert.equal("403 refused refused_by_policy", pay '{"to":9007199254740993}')
    assert.equal("400 refused bad_json", pay '{"to":1,"to":9007199254740992}')
    assert.equal("400 refused bad_json", pay '{"to":9007199254740992,"note":"\xff"}')
    assert.equal(0, #world.api.requests)
  end)

  it("takes a large body", function()
    local note = ("x"):rep(8 << 20)
    assert.equal("200 answered", pay(('{"note":"%s","to":9007199254740992}'):format(note)))
  end)
end)

describe("json()", function()
  it("raises on an upload of which the check has only the start", function()
    local loaded = policy.load [[
      allow "PUT /a" { upload = true, check = function(request)
        state.seen = #request.body .. " " .. tostring(request.partial)
        request.json()
      end }]]
    assert.allowed(loaded:decide("PUT /a", { body = "{}" }))
    assert.equal("2 nil", loaded.state.seen)
    assert.refused(400, loaded:decide("PUT /a", { body = "{}" .. PADDING }))
    assert.equal("65536 true", loaded.state.seen)
  end)

  it("refuses what readers disagree on, and says what and where", function()
    for body, reason in pairs {
      ['{"a":1,"a":1}'] = "same key twice, at byte 13",
      ['{"a":1,"\\u0061":2}'] = "same key twice",
      ['{"\\ud83d\\ude00":1,"😀":2}'] = "same key twice",
      ['[{"x":{"":1,"b":{"c":1},"":2}}]'] = "same key twice",
      ["{" .. table.concat(object_of(500), ",") .. ',"k250":0}'] = "same key twice",
      ['{"unread":[' .. PADDING .. '{"a":1,"a":2}]}'] = "same key twice",
      ['"\xff"'] = "not UTF-8",
      ['{"\xc0\x80":1}'] = "not UTF-8",
      ['"\xed\xa0\x80"'] = "not UTF-8",
      ['"\xe2\x82\\n"'] = "not UTF-8",
      ['"\\ud800"'] = "surrogate",
      ['"\\ud800a"'] = "surrogate",
      ['"\\udc00\\ud800"'] = "surrogate",
      ["\xEF\xBB\xBF{}"] = "byte-order mark",
      [("["):rep(100000)] = "more than 64 deep",
    } do
      assert.matches(reason, rewrite(body), 1, true)
    end
  end)

  it("finds a repeated key wherever the two stand, and however each is spelt", function()
    random.seed(1)
    for _ = 1, 500 do
      local seen, repeats = {}, false
      local members = random.list(1, 14, function()
        local letter = string.char(96 + math.random(26))
        repeats, seen[letter] = repeats or seen[letter] == true, true
        local spelling = random.one_in(8) and ("\\u%04x"):format(letter:byte()) or letter
        return ('"%s":%s'):format(spelling, random.pick { "0", '{"a":0,"\\u0062":0}' })
      end)
      local body = "{" .. table.concat(members, ",") .. "}"
      assert.equal(repeats, rewrite(body):find "same key twice" ~= nil, body)
    end
  end)

  it("refuses what is not JSON", function()
    local bodies = [=[ |[1,]|{"a":1,}|{a:1}|[01]|+1|.5|1.|1e|-|0x1|NaN|Infinity|'a'|"\x41"|"\u12"|]=]
      .. 'tru|1 2|[1]]|/**/1|"\t"'
    for body in bodies:gmatch "[^|]+" do
      assert.matches("malformed", rewrite(body), 1, true)
    end
  end)

  it("takes one key in several objects", function()
    local body = '{"a":{"a":1,"b":1},"b":[{"a":1},{"a":1}]}'
    assert.equal(body, rewrite(body))
  end)

  it("gives each whole number that fits 64 bits exactly, however it is written", function()
    local number = evaluator 'math.type(v) .. " " .. v'
    for text, expected in pairs {
      ["9007199254740993"] = "integer 9007199254740993",
      ["9007199254740993.0"] = "integer 9007199254740993",
      ["9223372036854775807"] = "integer 9223372036854775807",
      ["-9223372036854775808"] = "integer -9223372036854775808",
      ["1e2"] = "integer 100",
      ["-0"] = "integer 0",
      ["0.5"] = "float 0.5",
      ["9223372036854775808"] = "float 9.2233720368548e+18",
    } do
      assert.equal(expected, number(text))
    end
    assert.equal("false", evaluator "v == math.mininteger" "-9223372036854775809")
  end)

  it(
    "reads one field of a body at the rule's limit, however dense the rest #unsanitized",
    function()
      local loaded =
        policy.load 'allow "POST /a" { check = function(request) return request.json().model == "m" end }'
      -- As tables, these would be past a hook's memory.
      local dense = ("[[[[[[[[]]]]]]]],"):rep((10 << 20) // 17)
      assert.allowed(loaded:decide("POST /a", { body = '{"rest":[' .. dense .. '0],"model":"m"}' }))
    end
  )

  it("refuses to make more than 500,000 values, wherever they are #unsanitized", function()
    local loaded = policy.load [[allow "POST /a" { check = function(request)
      local list = request.json().list
      state.caught = not pcall(rawlen, list)
      return #list > 0
    end }]]
    local function decide(format, items)
      return loaded:decide("POST /a", { body = format:format(items) })
    end
    assert.allowed(decide('{"list":[%s0]}', ("0,"):rep(499998)))
    for format, items in pairs {
      ['{"unread":{%s}}'] = table.concat(object_of(500001), ","),
      ["[%s0]"] = ("0,"):rep(500000),
      ['{"list":[%s0]}'] = ("[{}],"):rep(250000),
    } do
      local decision = decide(format, items)
      assert.refused(400, decision)
      assert.matches("more than 500,000 values", decision.error)
    end
    assert.is_true(loaded.state.caught)
  end)

  it("makes up to 2,000,000 values of a reply, and withholds one with more #unsanitized", function()
    local loaded = policy.load [[
      local function count(response) return #(response.json() or { list = {} }).list end
      allow "GET /a" { after = function(_, response) return { body = tostring(count(response)) } end }
      allow "GET /b" { check = function() return count(api "GET /a") > 0 end }]]
    local function reply_of(count)
      return { body = ('{"list":[%s0]}'):format(("0,"):rep(count - 1)) }
    end
    assert.equal("1999999", loaded:decide("GET /a", { reply = reply_of(1999999) }).reply.body)
    for _, reply in ipairs { reply_of(2000000), { body = "[" .. ("0,"):rep(2000000) .. "0]" } } do
      local decision = loaded:decide("GET /a", { reply = reply })
      assert.same({ failed = true }, { failed = decision.failed, reply = decision.reply })
    end
    assert.refused(500, loaded:decide("GET /b", { api = { ["GET /a"] = reply_of(2000000) } }))
  end)

  it("lets a hook walk a long conversation", function()
    local message = ('{"role":"user","content":[{"text":"%s\\n"}]},'):format(("x"):rep(1000))
    local count = evaluator [[(function(n)
      for _, message in ipairs(v.messages) do n = n + #(message.content or "") end
      return n
    end)(0)]]
    assert.equal("8000", count('{"messages":[' .. message:rep(8000) .. "{}]}"))
  end)

  it("gives tables that act the same in a large body as in a small one", function()
    for _, expression in ipairs {
      "#v.list",
      "rawlen(v.list)",
      "next(v.object)",
      "pairs({})(v.object)",
      'rawget(v.object, "a")',
      'table.concat(v.list, "+")',
      "table.remove(v.list, 1) .. to_json(v.list)",
      "select(2, table.unpack(v.list))",
      "getmetatable(v.object)",
      "setmetatable(v.object, {}).a",
      "(function() for key in pairs(v.object) do return key end end)()",
      "(function() v.object.b = 2 return to_json(v.object) end)()",
    } do
      local evaluate, body = evaluator(expression), '{"list":[1,2,3%s],"object":{"a":1%s}}'
      assert.not_equal("it failed", evaluate(body:format("", "")))
      for _, padded in ipairs {
        body:format(PADDING, PADDING),
        body:format(SHORT_PADDING, ""),
        body:format("", SHORT_PADDING),
      } do
        assert.equal(evaluate(body:format("", "")), evaluate(padded), expression)
      end
    end
  end)
end)

describe("to_json", function()
  it("gives back what json() read", function()
    local LEAVES = {}
    for leaf in
      ([[[] {} null true false 0 -7 0.1 2.5e-100 9007199254740993 -9223372036854775808
      18446744073709551615 1e999 "" "é😀/" "\"\\\n\u0000"]]):gmatch "%S+"
    do
      LEAVES[#LEAVES + 1] = leaf
    end
    local function value(depth)
      if depth == 0 or random.one_in(3) then
        return random.pick(LEAVES)
      end
      local is_list = random.one_in(2)
      local items = random.list(1, 4, function(index)
        return (is_list and "" or ('"k%d":'):format(index)) .. value(depth - 1)
      end)
      return (is_list and "[%s]" or "{%s}"):format(table.concat(items, ","))
    end
    random.seed(1)
    for _ = 1, 300 do
      local body = "[" .. value(4) .. "]"
      assert.equal(body, rewrite(body))
    end
  end)

  it("sorts the keys of a small body's table that nothing has looked into", function()
    assert.equal('[{"a":1,"b":2}]', rewrite('[{"b":2,' .. SHORT_PADDING .. '"a":1}]'))
  end)

  it("keeps a list that was emptied a list", function()
    assert.equal("[]", evaluator "table.remove(v) and to_json(v)" "[1]")
  end)

  it("writes a policy's own values, with keys in order", function()
    assert.equal(
      '{"a":[1,"\u{fffd}",null],"b":{},"c":0.30000000000000004}',
      evaluator 'to_json { c = 0.1 + 0.2, b = {}, a = { 1, "\\xff", null } }' "0"
    )
  end)

  it("raises on what JSON cannot hold", function()
    for value, reason in pairs {
      ["0 / 0"] = "NaN",
      ["math.huge"] = "infinity",
      ["{ print }"] = "cannot hold a function",
      ["{ 1, nil, 3 }"] = "no holes",
      ["{ 1, a = 2 }"] = "text keys only",
      ["(function(t) t[1] = t return t end) {}"] = "holds itself",
    } do
      assert.matches(reason, evaluator(("select(2, pcall(to_json, %s))"):format(value)) "0")
    end
  end)
end)
