rockspec_format = "3.0"
package = "bridge"
version = "0.1.0-1"

-- "luarocks make" builds the checkout that it is run in, and does not read this.
source = { url = "git+file://." }

description = {
  summary = "Runs an AI agent in a sandbox and lets it call an API under a Lua policy",
  detailed = [[
    The agent reaches only the routes that the policy allows, never sees the credential, and no
    write is ever sent twice. The rock holds the bridge command and the Lua modules.
  ]],
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }

-- lua-cjson is linked, not required, so that no file in the working folder can pass for it.
external_dependencies = {
  CJSON = { library = "lua5.4-cjson" },
  LIBUV = { header = "uv.h" },
  NGHTTP2 = { header = "nghttp2/nghttp2.h" },
  OPENSSL = { header = "openssl/ssl.h" },
  SECCOMP = { header = "seccomp.h" },
}

build = {
  type = "make",
  build_variables = { CFLAGS = "$(CFLAGS)" },
  install_variables = { BINDIR = "$(BINDIR)", LUADIR = "$(LUADIR)", LIBDIR = "$(LIBDIR)" },
  copy_directories = {},
}
