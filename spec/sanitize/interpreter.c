/* A Lua interpreter that carries the sanitizers' runtime, which bridge/core.so needs and cannot
 * bring itself. It takes "SCRIPT [ARG...]" or "-e CODE". */
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <string.h>

int main(int count, char **words) {
  if (count < 2) return 2;
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  lua_newtable(lua);
  for (int index = 0; index < count; index++) {
    lua_pushstring(lua, words[index]);
    lua_rawseti(lua, -2, index - 1);
  }
  lua_setglobal(lua, "arg");

  bool is_code = count == 3 && strcmp(words[1], "-e") == 0;
  int failed = is_code ? luaL_loadstring(lua, words[2]) : luaL_loadfile(lua, words[1]);
  if (!failed) {
    luaL_checkstack(lua, count, NULL);
    for (int index = 2; index < count; index++) lua_pushstring(lua, words[index]);
    failed = lua_pcall(lua, count - 2, 0, 0);
  }
  if (failed) (void)fprintf(stderr, "%s: %s\n", words[0], luaL_tolstring(lua, -1, NULL));
  lua_close(lua);
  return failed ? 1 : 0;
}
