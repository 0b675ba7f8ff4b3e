/* core.upstream: the back that calls the API, and the libraries that only the host has. */
#include "net/upstream/upstream.h"

#include "bind/bind.h"
#include "core/policy/secret.h"
#include "net/upstream/tls.h"
#include "net/upstream/wslay.h"

static int attach(lua_State *L) {
  relay_t *relay = bind_check_relay(L, 1);
  luaL_argcheck(L, !relay->back, 1, "it has a back already");
  upstream_attach(relay);
  return 0;
}

static int sha256(lua_State *L) {
  unsigned char digest[SHA256_BYTES];
  if (!tls_sha256(bind_check_slice(L, 1), digest)) return luaL_error(L, "OpenSSL has no SHA-256");
  lua_pushlstring(L, (const char *)digest, sizeof digest);
  return 1;
}

/* (credential) gives what is wrong with it, or nothing. */
static int find_stray(lua_State *L) {
  slice_t text = bind_check_slice(L, 1);
  arena_t arena;
  arena_lend(&arena, (void *[32]){0}, sizeof(void *[32])); /* enough, so nothing needs freeing */
  lua_pushstring(L, secret_find_stray(&arena, text));
  return 1;
}

static int load_wslay(lua_State *L) {
  lua_pushboolean(L, wslay_load());
  return 1;
}

static int openssl_version(lua_State *L) {
  lua_pushstring(L, tls_library_version());
  return 1;
}

int bind_open_upstream(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"attach", attach}, {"find_stray", find_stray},           {"load_wslay", load_wslay},
      {"sha256", sha256}, {"openssl_version", openssl_version}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
