/* core.process: child processes. */
#include "bind/bind.h"
#include "proc/child.h"

#define PROCESS "bridge.process"

static char **strings_field(lua_State *L, const char *key) {
  lua_getfield(L, 1, key);
  return bind_check_strings(L, lua_gettop(L));
}

static int process_start(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  child_spec_t spec = {.argv = strings_field(L, "argv")};
  spec.env = strings_field(L, "env");
  spec.program = spec.argv[0];
  luaL_argcheck(L, spec.program, 1, "argv is empty");
  lua_getfield(L, 1, "own_group");
  spec.own_group = lua_toboolean(L, -1);
  luaL_argcheck(L, lua_getfield(L, 1, "fds") == LUA_TTABLE && lua_rawlen(L, -1) <= CHILD_MAX_FDS, 1,
                "bad fds");
  for (; lua_rawgeti(L, -1, spec.fd_count + 1) != LUA_TNIL && spec.fd_count < CHILD_MAX_FDS;
       lua_pop(L, 1))
    spec.fds[spec.fd_count++] = bind_check_int(L, -1);
  child_t *child = NULL;
  loop_t *loop = &bind_runtime(L)->loop;
  void **handle = bind_new_handle(L, PROCESS);
  int error = child_start(loop, &spec, &child);
  *handle = child;
  return error ? bind_fail(L, error) : 1;
}

static int process_pid(lua_State *L) {
  lua_pushinteger(L, ((const child_t *)bind_check_handle(L, 1, PROCESS))->pid);
  return 1;
}

/* Nothing while it runs. */
static int process_exit(lua_State *L) {
  const child_t *child = bind_check_handle(L, 1, PROCESS);
  if (child->poller) return 0;
  lua_newtable(L);
  bind_set_integer(L, child->code < 0 ? "signal" : "code",
                   child->code < 0 ? child->signal : child->code);
  return 1;
}

static int process_signal(lua_State *L) {
  child_signal(bind_check_handle(L, 1, PROCESS), bind_check_int(L, 2));
  return 0;
}

static int process_close(lua_State *L) {
  child_t *child = bind_take_handle(L, PROCESS);
  if (child) child_close(child);
  return 0;
}

int bind_open_process(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"pid", process_pid}, {"exit", process_exit}, {"signal", process_signal}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"start", process_start}, {NULL, NULL}};
  bind_define_handle(L, PROCESS, methods, process_close);
  luaL_newlib(L, functions);
  return 1;
}
