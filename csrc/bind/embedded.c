#include "bind/embedded.h"

#include <lauxlib.h>
#include <lualib.h>

const embedded_t *embedded_find(const char *path) {
  for (const embedded_t *file = embedded_files; file->path; file++)
    if (strcmp(file->path, path) == 0) return file;
  return NULL;
}

static int require_embedded(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  int loaded = lua_gettop(L);
  if (lua_getfield(L, loaded, name) != LUA_TNIL) return 1;
  const char *stem = luaL_gsub(L, name, ".", "/");
  const embedded_t *file = embedded_find(lua_pushfstring(L, "lua/%s.luac", stem));
  if (!file) file = embedded_find(lua_pushfstring(L, "lua/%s/init.luac", stem));
  if (!file) return luaL_error(L, "no module %s", name);
  slice_t text = embedded_text(file);
  if (luaL_loadbufferx(L, text.data, text.size, file->path, "b") != LUA_OK) return lua_error(L);
  lua_call(L, 0, 1);
  lua_pushvalue(L, -1);
  lua_setfield(L, loaded, name);
  return 1;
}

void embedded_open_libraries(lua_State *L) {
  static const luaL_Reg libraries[] = {
      {LUA_GNAME, luaopen_base},       {LUA_STRLIBNAME, luaopen_string},
      {LUA_TABLIBNAME, luaopen_table}, {LUA_MATHLIBNAME, luaopen_math},
      {LUA_UTF8LIBNAME, luaopen_utf8}, {LUA_DBLIBNAME, luaopen_debug},
  };
  for (size_t i = 0; i < COUNT_OF(libraries); i++) {
    luaL_requiref(L, libraries[i].name, libraries[i].func, true);
    lua_pop(L, 1);
  }
  lua_register(L, "require", require_embedded);
}
