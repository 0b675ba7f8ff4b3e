/* core.policy: loads a policy in a Lua state of its own. Only JSON text passes between the two
 * states, so an error in one never unwinds through the other. */
#include "bind/embedded.h"
#include "bind/script.h"
#include "core/base/bounds.h"
#include "core/http/credentials.h"

#define POLICY "bridge.policy"
#define MAX_CALLER_DEPTH 200

/* How far, in percent, the heap grows between collections. */
enum { LOADING_PAUSE = 1000, USUAL_PAUSE = 300 };

typedef struct {
  policy_t *policy;
  slice_t options; /* a bridge.LoadOptions */
  bool with_secrets;
  slice_t summary; /* a bridge.PolicySummary, in the policy's arena */
} load_t;

policy_t *bind_check_policy(lua_State *L, int index) { return bind_check_handle(L, index, POLICY); }

/* In the policy's state */

static int is_hop_by_hop(lua_State *L) {
  lua_pushboolean(L, header_is_hop_by_hop(bind_check_slice(L, 1)));
  return 1;
}

static int carries_token(lua_State *L) {
  lua_pushboolean(L, header_carries_token(bind_check_slice(L, 1)));
  return 1;
}

static int names_credential(lua_State *L) {
  lua_pushboolean(L, header_names_credential(bind_check_slice(L, 1)));
  return 1;
}

/* (names by chunk) gives the name and line of the innermost running chunk that has a name. Every
 * statement asks, and debug.getinfo would make a table for each frame. */
static int find_caller(lua_State *L) {
  lua_Debug frame;
  for (int level = 1; level < MAX_CALLER_DEPTH && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "S", &frame);
    if (lua_getfield(L, 1, frame.short_src) != LUA_TNIL) {
      lua_getinfo(L, "l", &frame);
      lua_pushinteger(L, frame.currentline);
      return 2;
    }
    lua_pop(L, 1);
  }
  return 0;
}

static int open_native(lua_State *L) {
  static const luaL_Reg functions[] = {{"pcall", script_pcall},
                                       {"find_caller", find_caller},
                                       {"is_hop_by_hop", is_hop_by_hop},
                                       {"carries_token", carries_token},
                                       {"names_credential", names_credential},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  hooks_add_functions(L);
  json_values_add_functions(L);
  bind_open_system(L);
  lua_setfield(L, -2, "system");
  bind_open_json(L);
  lua_setfield(L, -2, "json");
  lua_newtable(L);
  for (int i = 0; i < METHOD_COUNT; i++) bind_set_boolean(L, method_names[i].data, true);
  lua_setfield(L, -2, "methods");
  bind_set_integer(L, "max_file_bytes", MAX_POLICY_FILE_BYTES);
  return 1;
}

static void push_module(lua_State *L, const char *name) {
  lua_getglobal(L, "require");
  lua_pushstring(L, name);
  lua_call(L, 1, 1);
}

static int compile(lua_State *L) {
  load_t *load = lua_touserdata(L, 1);
  /* A load keeps most of what it makes, so collecting as it goes would be wasted. */
  lua_gc(L, LUA_GCINC, LOADING_PAUSE, 0, 0);
  embedded_open_libraries(L);
  bounded_library_open(L);
  luaL_requiref(L, "bridge.policy.native", open_native, false);
  push_module(L, "bridge.policy.hooks");
  hooks_open(L);
  push_module(L, "bridge.policy");
  bind_push_slice(L, load->options);
  lua_call(L, 1, 2);
  load->summary = arena_copy(&load->policy->arena, bind_check_slice(L, -1));
  lua_pop(L, 1);
  snapshot_build(L, load->policy, load->with_secrets);
  lua_gc(L, LUA_GCINC, USUAL_PAUSE, 0, 0);
  return 0;
}

/* In the caller's state */

/* (options, with secrets) gives the policy and its summary, or nil and a message. */
static int policy_load(lua_State *L) {
  load_t load = {.options = bind_check_slice(L, 1), .with_secrets = lua_toboolean(L, 2)};
  void **handle = bind_new_handle(L, POLICY);
  policy_t *policy = *handle = load.policy = policy_new();
  script_t *script = policy->source = script_new(policy);
  policy->hooks = &script_hooks;
  const char *error = script_call(script, compile, &load,
                                  (allowance_t){LOAD_INSTRUCTIONS, LOAD_CPU_MS * NS_PER_MS});
  if (!error) {
    bind_push_slice(L, load.summary);
    return 2;
  }
  lua_pushnil(L);
  lua_pushstring(L, error);
  *handle = NULL;
  policy_release(policy);
  return 2;
}

static int policy_state(lua_State *L) {
  bind_check_policy(L, 1);
  bind_push_state(L, 1);
  return 1;
}

/* (policy, other): the policy takes the other's `state` in place of its own. */
static int policy_share_state(lua_State *L) {
  policy_t *policy = bind_check_policy(L, 1);
  state_t *shared = state_retain(bind_check_policy(L, 2)->state);
  state_release(policy->state);
  policy->state = shared;
  return 0;
}

static int policy_close(lua_State *L) {
  policy_release(bind_take_handle(L, POLICY));
  return 0;
}

int bind_open_policy(lua_State *L) {
  static const luaL_Reg methods[] = {{"decide", bind_decide},
                                     {"state", policy_state},
                                     {"share_state", policy_share_state},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"load", policy_load}, {NULL, NULL}};
  bind_define_handle(L, POLICY, methods, policy_close);
  luaL_newlib(L, functions);
  return 1;
}
