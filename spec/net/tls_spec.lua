local bridge = require "spec.support.bridge"
local fake_api = require "spec.support.api"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local process = require "spec.support.process"
local tls = require "spec.support.tls"
local usage = require "spec.support.usage"

local COMMENTS = "/api/issues/1/comments"

describe("an https upstream", function()
  local dir

  lazy_setup(function()
    dir = tls.certificates {
      name = { names = "DNS:localhost" },
      address = { names = "IP:127.0.0.1,IP:::1" },
      other = { names = "DNS:other.test,DNS:127.0.0.1,IP:127.0.0.2" },
      expired = { names = "DNS:localhost", expired = true },
      unknown = { names = "DNS:localhost", self_signed = true },
    }
  end)

  lazy_teardown(function()
    dir.close()
  end)

  local function serve(host, port, options)
    options = options or {}
    options.upstream = { url = ("https://%s:%s"):format(host, port) }
    options.env = options.env or { SSL_CERT_FILE = dir / "ca/ca.pem", SSL_CERT_DIR = false }
    return bridge.serve(options)
  end

  for _, transport in ipairs(bridge.TRANSPORTS) do
    it("gets the credential, and the largest body each way, on " .. transport, function()
      local api <close> = fake_api()
      local server <close> = tls.front(api, dir / "name")
      local relay <close> = serve("localhost", server.port, { transport = transport })
      local body = ("0123456\xff\0"):rep(bridge.BODY_LIMIT // 9)
      assert.is_true(relay:post(COMMENTS, body).body == body)
      assert.equal("Bearer " .. bridge.CREDENTIAL, api.requests[1].headers.authorization)
      assert.equal("localhost:" .. server.port, api.requests[1].headers.host)
    end)
  end

  it("leaves little with the connections that have brought large replies #memory", function()
    local reply, waiting, CALLERS = ("x"):rep(1 << 20), {}, 60
    local api <close> = fake_api(function(_, response)
      waiting[#waiting + 1] = response
    end)
    local server <close> = tls.front(api, dir / "name")
    local relay <close> = serve("localhost", server.port)
    local callers = {}
    for index = 1, CALLERS do
      callers[index] = relay:send("GET", COMMENTS)
    end
    loop.await(function()
      return #waiting == CALLERS
    end, "a connection for each caller")
    local before = usage.memory(relay.pid, "VmRSS")
    for _, response in ipairs(waiting) do
      response:send(200, reply)
    end
    for _, caller in ipairs(callers) do
      assert.equal(#reply, #caller:response().body)
    end
    assert.equal(403, relay:get("/nowhere").status)
    local each_kib = (usage.memory(relay.pid, "VmRSS") - before) * 1024 / CALLERS
    assert(each_kib < 200, ("each keeps %.0f KiB"):format(each_kib))
  end)

  it("is verified by its IPv4 or IPv6 address", function()
    for _, host in ipairs { "127.0.0.1", "[::1]" } do
      local api <close> = fake_api()
      local server <close> = tls.front(api, dir / "address", { ipv6 = host == "[::1]" })
      local relay <close> = serve(host, server.port)
      assert.equal("[1]", relay:post(COMMENTS, "[1]").body)
    end
  end)

  it("is trusted through SSL_CERT_DIR, and not without it", function()
    local api <close> = fake_api()
    local server <close> = tls.front(api, dir / "name")
    for folder, status in pairs { [dir / "ca"] = 200, [false] = 502 } do
      local relay <close> =
        serve("localhost", server.port, { env = { SSL_CERT_FILE = false, SSL_CERT_DIR = folder } })
      assert.equal(status, relay:get(COMMENTS).status)
    end
  end)

  it("is trusted through the system's bundle where there is no hashed folder", function()
    local api <close> = fake_api()
    local server <close> = tls.front(api, dir / "name")
    local system <close> = files.scratch { ["cert.pem"] = files.read(dir / "ca/ca.pem") }
    local folder = process.run({ "openssl", "version", "-d" }).stdout:match '"(.*)"'
    local relay <close> = serve("localhost", server.port, {
      env = { SSL_CERT_FILE = false, SSL_CERT_DIR = false },
      prefix = {
        "bwrap",
        "--die-with-parent",
        "--dev-bind",
        "/",
        "/",
        "--bind",
        system.path,
        folder,
      },
    })
    assert.equal(200, relay:get(COMMENTS).status)
  end)

  for _, case in ipairs {
    { "other", "localhost", "hostname mismatch" },
    { "address", "localhost", "hostname mismatch" },
    { "other", "127.0.0.1", "IP address mismatch" },
    { "expired", "localhost", "certificate has expired" },
    { "unknown", "localhost", "self-signed certificate" },
  } do
    local certificate, host, cause = table.unpack(case)
    it(
      ("is sent nothing when the certificate %q is wrong for %s"):format(certificate, host),
      function()
        local api <close> = fake_api()
        local server <close> = tls.front(api, dir / certificate)
        local relay <close> = serve(host, server.port)
        local response = relay:post(COMMENTS)
        assert.same(
          { 502, "not_sent", 0 },
          { response.status, response:json().outcome, #api.requests }
        )
        assert.matches(cause, response:json().error, 1, true)
        assert.matches(host .. ":" .. server.port, response:json().error, 1, true)
      end
    )
  end

  it("is told the name that is wanted", function()
    local command = "exec openssl s_server -www -accept 127.0.0.1:0 -cert other.pem -key other.key"
      .. " -servername localhost -cert2 name.pem -key2 name.key"
    local server <close> = process.start({ "sh", "-c", command }, { cwd = dir.path })
    local relay <close> = serve("localhost", server:await_output("stdout", "ACCEPT [%d.]+:(%d+)\n"))
    assert.equal(200, relay:get(COMMENTS).status)
  end)

  it("that speaks plain HTTP is sent nothing", function()
    local listen = {
      "socat",
      "-d",
      "-d",
      "TCP4-LISTEN:0,bind=127.0.0.1,fork",
      "SYSTEM:echo HTTP/1.1 400 Plain; cat",
    }
    local server <close> = process.start(listen)
    local relay <close> =
      serve("127.0.0.1", server:await_output("stderr", "listening on [^\n]*:(%d+)\n"))
    assert.equal("not_sent", relay:post(COMMENTS):json().outcome)
  end)

  it("keeps its connection, and makes another after a close", function()
    local api <close> = fake_api(function(request, response)
      response:send(200, "ok", { connection = request.target:match "close" })
    end)
    local server <close> = tls.front(api, dir / "name")
    local relay <close> = serve("localhost", server.port)
    for index, query in ipairs { "", "", "?close", "" } do
      assert.equal("ok", relay:get(COMMENTS .. query).body)
      assert.equal(index < 4 and 1 or 2, api.requests[index].connection)
    end
  end)

  it("may end a reply with close_notify", function()
    local api <close> = fake_api(function(_, response)
      response:head(200):write("whole"):hang_up()
    end)
    local server <close> = tls.front(api, dir / "name")
    local relay <close> = serve("localhost", server.port)
    assert.equal("whole", relay:post(COMMENTS).body)
  end)

  it("has cut a reply that ends without close_notify", function()
    for method, status in pairs { GET = 502, POST = 409 } do
      local server
      local api <close> = fake_api(function(_, response)
        response:head(200):write "the first half"
        loop.after(0.2, function()
          server:kill "sigkill"
        end)
      end)
      server = tls.front(api, dir / "name", { once = true })
      local _server <close> = server
      local relay <close> = serve("localhost", server.port)
      assert.same({ status, 1 }, { relay:call(method, COMMENTS).status, #api.requests })
    end
  end)
end)
