/* Runs a policy's hooks, each as a coroutine. bridge.policy.hooks makes what they get, and puts
 * what they return in one form. */

#include "bind/json_values.h"
#include "core/base/bounds.h"
#include "core/base/libc.h"
#include "core/base/log.h"

#define MAX_MESSAGE_BYTES (4 * KIB)

/* Its address is the registry's key for bridge.policy.hooks. */
static const char helpers_key;

static const char *const kind_names[HOOK_KINDS] = {
    [HOOK_CHECK] = "check",    [HOOK_SPAN] = "span",     [HOOK_AFTER] = "after",
    [HOOK_EVENT] = "event",    [HOOK_SETTLE] = "settle", [HOOK_REPEATABLE] = "repeatable",
    [HOOK_FINALLY] = "finally"};

static const char *const result_names[HOOK_RESULTS + 1] = {
    [HOOK_PASSED] = "passed",   [HOOK_REFUSED] = "refused", [HOOK_REPLACED] = "replaced",
    [HOOK_DROPPED] = "dropped", [HOOK_READS] = "reads",     [HOOK_FAILED] = "failed"};

/* One stretch of a hook, from its start or a wait to its end or the next wait. */
typedef struct {
  hook_t hook;          /* to start; 0 to resume */
  const reply_t *reply; /* to resume with; or NULL, and `problem` */
  slice_t problem;
  hook_result_t result;
} turn_t;

/* What bridge.policy.hooks calls */

/* Gives the running hook's request, or nothing. */
static int running_request(lua_State *L) {
  const hook_call_t *call = script_of(L)->call;
  if (call) lua_rawgeti(L, LUA_REGISTRYINDEX, call->request_table);
  return call != NULL;
}

/* (name) gives a part of the running hook's request that is copied only on demand. */
static int request_part(lua_State *L) {
  enum { HEADERS, BODY, QUERY, TYPE, PARTIAL };
  static const char *const names[] = {"headers", "body", "query", "type", "partial", NULL};
  const hook_call_t *call = script_of(L)->call;
  if (!call) return luaL_error(L, "no hook is running");
  switch (luaL_checkoption(L, 1, NULL, names)) {
  case HEADERS: bind_push_headers(L, &call->request->headers); break;
  case BODY: bind_push_slice(L, request_plain_preview(call->request)); break;
  case QUERY: bind_push_slice(L, slice_skip(call->request->target.query, 1)); break;
  case TYPE: {
    const slice_t *type = headers_find(&call->request->headers, SLICE("content-type"));
    bind_push_slice(L, type ? *type : SLICE(""));
    break;
  }
  default: lua_pushboolean(L, call->request->partial); break;
  }
  return 1;
}

/* The same checks as the agent's own targets get. */
static const char *flaw_in_target(slice_t text) {
  arena_t arena = {0};
  target_t target;
  slice_t path = slice_cut(&(slice_t){text.data, text.size}, '?');
  const char *flaw = text.size > MAX_HEAD_BYTES / 2
                         ? "The target is longer than 8 KiB."
                         : target_parse(&target, &arena, path, slice_skip(text, path.size));
  arena_free(&arena);
  return flaw;
}

static bool may_wait(hook_kind_t kind) {
  return kind != HOOK_SPAN && kind != HOOK_REPEATABLE && kind != HOOK_FINALLY;
}

/* (method, target) waits, and gives a status, headers, a body and a skew; or nil and a message. */
static int read_api(lua_State *L) {
  static const char *const methods[] = {"GET", "HEAD", NULL};
  hook_call_t *call = script_of(L)->call;
  slice_t method = slice_of(methods[luaL_checkoption(L, 1, NULL, methods)]);
  slice_t target = bind_check_slice(L, 2);
  if (!call || !may_wait(call->kind) || !lua_isyieldable(L))
    return luaL_error(L, "api cannot wait in this hook, or in a function given to gsub or sort");
  if (++call->reads > MAX_HOOK_READS)
    return luaL_error(L, "a hook may call api %d times", MAX_HOOK_READS);
  const char *flaw = flaw_in_target(target);
  if (flaw) {
    lua_pushnil(L);
    lua_pushstring(L, flaw);
    return 2;
  }
  call->read_method = method;
  buffer_append(&call->text, target);
  return lua_yield(L, 0);
}

/* Into the coroutine */

static void set_parameter(void *L, slice_t name, slice_t value) {
  bind_push_slice(L, name);
  bind_push_slice(L, value);
  lua_rawset(L, -3);
}

static void push_params(lua_State *L, const route_t *route, const request_t *request) {
  lua_newtable(L);
  route_each_parameter(route, &request->target, request->arena, set_parameter, L);
}

static void push_request(lua_State *L, hook_call_t *call) {
  if (!call->request_table) {
    lua_createtable(L, 0, 4);
    bind_set_slice(L, "method", call->request->method);
    bind_set_slice(L, "path", call->request->target.path);
    if (call->route)
      push_params(L, call->route, call->request);
    else
      lua_newtable(L);
    lua_setfield(L, -2, "params");
    call->request_table = luaL_ref(L, LUA_REGISTRYINDEX);
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, call->request_table);
}

static void push_reply(lua_State *L, const reply_t *reply) {
  lua_pushinteger(L, reply->status);
  bind_push_headers(L, &reply->headers);
  bind_push_slice(L, body_slice(reply->body));
}

/* hooks.run and its arguments. */
static void push_start(lua_State *L, hook_call_t *call, hook_t hook) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &helpers_key);
  lua_getfield(L, -1, "run");
  lua_remove(L, -2);
  lua_pushstring(L, kind_names[call->kind]);
  lua_rawgeti(L, LUA_REGISTRYINDEX, hook);
  push_request(L, call);
  if (call->kind == HOOK_AFTER) push_reply(L, call->reply);
  if (call->kind == HOOK_SETTLE) lua_pushnumber(L, (lua_Number)call->sent_at_ms / 1000);
  if (call->kind == HOOK_FINALLY) lua_pushboolean(L, call->was_sent);
  if (call->kind == HOOK_EVENT) {
    bind_push_slice(L, call->event.name);
    bind_push_slice(L, call->event.data);
  }
}

/* Out of it. The stack holds the result's name, and then what goes with it. */

static slice_t copy_message(lua_State *L, const hook_call_t *call, int index) {
  return arena_copy(call->request->arena,
                    slice_take(bind_check_slice(L, index), MAX_MESSAGE_BYTES));
}

/* (text, status?, headers?) */
static void take_replacement(lua_State *L, hook_call_t *call) {
  slice_t text = bind_check_slice(L, 2);
  if (call->kind == HOOK_SPAN) text = slice_take(text, MAX_MESSAGE_BYTES);
  if (call->kind != HOOK_SPAN && text.size > call->text_limit)
    luaL_error(L, "what it returned is over the limit of %I bytes", (lua_Integer)call->text_limit);
  buffer_append(&call->text, text);
  if (lua_isnoneornil(L, 3)) return;
  int status = bind_check_int(L, 3);
  if (status < 200 || status > 599) luaL_error(L, "a reply's status is from 200 to 599");
  if (call->kind != HOOK_CHECK && call->request->is_write && status_is_retryable(status) &&
      !(call->reply && status == call->reply->status))
    luaL_error(L, "status %d would have the client send its write again", status);
  call->replacement = (reply_t){.status = status};
  for (char **headers = bind_check_strings(L, 4); headers[0] && headers[1]; headers += 2)
    if (!reply_add_header(&call->replacement, call->request->arena, slice_of(headers[0]),
                          slice_of(headers[1])))
      luaL_error(L, "the reply's head is too large");
}

/* (error, why the request's JSON could not be read?) */
static hook_result_t take_failure(lua_State *L, hook_call_t *call) {
  bool is_spent = script_is_spent(script_of(L));
  if (script_of(L)->json_values > MAX_JSON_VALUES) { /* perhaps in a part that it read later */
    lua_settop(L, 2);
    lua_pushliteral(L, JSON_TOO_MANY_TEXT);
  }
  /* A hook that trips over a body it cannot read has found the agent's mistake, not its own. */
  if (lua_isstring(L, 3) && !is_spent && call->kind == HOOK_CHECK) {
    call->refusal = (refusal_t){400, "bad_json", copy_message(L, call, 3)};
    return HOOK_REFUSED;
  }
  lua_settop(L, 2);
  lua_error(L);
  return HOOK_FAILED;
}

static hook_result_t take_result(lua_State *L, hook_call_t *call) {
  hook_result_t result = (hook_result_t)luaL_checkoption(L, 1, NULL, result_names);
  if (result == HOOK_FAILED) return take_failure(L, call);
  if (result == HOOK_REPLACED) take_replacement(L, call);
  if (result == HOOK_PASSED && call->kind == HOOK_CHECK && lua_isstring(L, 2))
    call->ask_reason = copy_message(L, call, 2);
  if (result != HOOK_REFUSED) return result;
  int status = bind_check_int(L, 2);
  if (status < 400 || status > 599) luaL_error(L, "a refusal's status is from 400 to 599");
  call->refusal = (refusal_t){status, "refused_by_policy", copy_message(L, call, 3)};
  if (lua_isnone(L, 4)) return result;
  lua_rotate(L, 2, -2);
  take_replacement(L, call);
  return result;
}

/* A new coroutine would cost as much as the whole of a short check. */
static int take_coroutine(lua_State *L) {
  script_t *script = script_of(L);
  int spare = script->spare_coroutine;
  script->spare_coroutine = 0;
  if (spare) return spare;
  lua_newthread(L);
  return luaL_ref(L, LUA_REGISTRYINDEX);
}

static int run_turn(lua_State *L) {
  turn_t *turn = lua_touserdata(L, 1);
  hook_call_t *call = script_of(L)->call;
  if (turn->hook) call->coroutine = take_coroutine(L);
  lua_rawgeti(L, LUA_REGISTRYINDEX, call->coroutine);
  lua_State *coroutine = lua_tothread(L, -1);
  lua_settop(L, 0);
  if (turn->hook) {
    push_start(L, call, turn->hook);
  } else if (turn->reply) {
    push_reply(L, turn->reply);
    lua_pushnumber(L, turn->reply->skew);
  } else {
    lua_pushnil(L);
    bind_push_slice(L, turn->problem);
  }
  int count = lua_gettop(L);
  lua_xmove(L, coroutine, count); /* fewer than LUA_MINSTACK, for which any frame has room */
  int status = lua_resume(coroutine, L, turn->hook ? count - 1 : count, &count);
  lua_xmove(coroutine, L, status == LUA_OK || status == LUA_YIELD ? count : 1);
  if (status != LUA_OK && status != LUA_YIELD) return lua_error(L);
  turn->result = status == LUA_YIELD ? HOOK_READS : take_result(L, call);
  return 0;
}

/* This allocates nothing, so it cannot raise. */
static void drop_reference(script_t *script, int *reference) {
  if (*reference) luaL_unref(script->L, LUA_REGISTRYINDEX, *reference);
  *reference = 0;
}

/* Copies of bodies are outside the byte budget, so they must not wait for the collector. Nor may
 * malloc keep the many small blocks of a decoded one. */
static void give_back_memory(script_t *script) {
  lua_gc(script->L, LUA_GCCOLLECT);
  malloc_trim(0);
}

static hook_result_t take_turn(script_t *script, hook_call_t *call, turn_t turn) {
  size_t memory_before = script->peak = script->memory;
  buffer_free(&call->text);
  script->call = call;
  const char *error = script_call(script, run_turn, &turn, call->allowance);
  script->call = NULL;
  if (error) {
    log_limited("%s%sa hook failed: %s", call->route ? call->route->rule->where.data : "",
                call->route ? ": " : "", error);
    turn.result = HOOK_FAILED;
  }
  lua_settop(script->L, 0);
  if (turn.result == HOOK_READS) {
    call->allowance = script_allowance_left(script);
  } else if (error || script_is_spent(script) || script->spare_coroutine) {
    drop_reference(script, &call->coroutine);
  } else {
    script->spare_coroutine = call->coroutine;
    call->coroutine = 0;
  }
  if (script->peak > memory_before + MIB) give_back_memory(script);
  return turn.result;
}

static hook_result_t start(void *source, hook_call_t *call, hook_kind_t kind, hook_t hook) {
  drop_reference(source, &call->coroutine); /* of a hook that was left waiting */
  call->kind = kind;
  call->allowance = (allowance_t){HOOK_INSTRUCTIONS, HOOK_CPU_MS * NS_PER_MS};
  call->reads = 0;
  return take_turn(source, call, (turn_t){.hook = hook});
}

static hook_result_t resume(void *source, hook_call_t *call, const reply_t *reply,
                            slice_t problem) {
  return take_turn(source, call, (turn_t){.reply = reply, .problem = problem});
}

static void end(void *source, hook_call_t *call) {
  drop_reference(source, &call->coroutine);
  drop_reference(source, &call->request_table);
  buffer_free(&call->text);
}

const policy_hooks_t script_hooks = {start, resume, end, script_close};

void hooks_add_functions(lua_State *L) {
  static const luaL_Reg functions[] = {{"running_request", running_request},
                                       {"request_part", request_part},
                                       {"read_api", read_api},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
  bind_push_state(L, 0);
  lua_setfield(L, -2, "state");
}

void hooks_open(lua_State *L) { lua_rawsetp(L, LUA_REGISTRYINDEX, &helpers_key); }
