#include "bind/script.h"

#include <time.h>

#include "core/base/bounds.h"
#include "core/base/memory.h"

/* Few, because one instruction can join or compare the largest of strings. */
#define INSTRUCTIONS_PER_TICK 50
#define LOOKS_PER_READING 4096
#define POLICY_CHUNK_PREFIX "=<policy " /* as bridge.policy.source names chunks */
#define TOO_LARGE "the policy used too much memory"
#define BUFFER "bridge.buffer"

static void *allocate(void *context, void *block, size_t old_size, size_t new_size) {
  script_t *script = context;
  size_t others = script->memory - (block ? old_size : 0);
  if (new_size > script->memory_limit - others) {
    script->refused_size = new_size;
    return NULL;
  }
  if (new_size == script->refused_size) script->refused_size = 0;
  script->memory = others + new_size;
  script->peak = size_max(script->peak, script->memory);
  if (new_size) return memory_resize(block, new_size);
  free(block);
  return NULL;
}

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Reading the CPU clock is a system call, so a reading serves until the coarse clock moves. */
static int64_t cpu_now(script_t *script) {
  int64_t now = read_clock(CLOCK_MONOTONIC_COARSE);
  if (now != script->looked_at_ns || ++script->looks % LOOKS_PER_READING == 0) {
    script->looked_at_ns = now;
    script->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
  }
  return script->cpu_ns;
}

static bool is_out_of_time(script_t *script) { return cpu_now(script) > script->cpu_deadline_ns; }

static bool is_policy_code(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "Sl", frame);
  return slice_starts_with(slice_of(frame->source), SLICE(POLICY_CHUNK_PREFIX));
}

static void stop(lua_State *L);

/* A __close handler runs while the error unwinds, and could set up another without end. So the
 * policy gets no further instruction, while bridge's own Lua may still word the error. */
static void on_tick_when_overspent(lua_State *L, lua_Debug *frame) {
  if (is_policy_code(L, frame)) stop(L);
}

static void stop(lua_State *L) {
  /* An error in work that is not charged leaves all of it on the clock. */
  const char *reason = script_of(L)->refused_size ? TOO_LARGE : "the policy ran for too long";
  script_of(L)->overspent = true;
  lua_sethook(L, on_tick_when_overspent, LUA_MASKCOUNT, 1);
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    if (!is_policy_code(L, &frame)) continue;
    lua_pushfstring(L, "%s:%d: %s", frame.short_src, frame.currentline, reason);
    lua_error(L);
  }
  luaL_error(L, "%s", reason);
}

void script_check_time(lua_State *L) {
  script_t *script = script_of(L);
  if (!script->overspent && is_out_of_time(script)) stop(L);
}

static void on_tick(lua_State *L, lua_Debug *frame) {
  script_t *script = script_of(L);
  if (frame->event == LUA_HOOKCOUNT) script->instructions_left -= INSTRUCTIONS_PER_TICK;
  if (script->instructions_left < 0 || is_out_of_time(script)) stop(L);
}

int64_t script_pause_clock(lua_State *L) {
  return script_of(L)->cpu_deadline_ns - cpu_now(script_of(L));
}

void script_resume_clock(lua_State *L, int64_t paused) {
  script_of(L)->cpu_deadline_ns = cpu_now(script_of(L)) + paused;
}

allowance_t script_allowance_left(const script_t *script) {
  return (allowance_t){script->instructions_left, script_pause_clock(script->L)};
}

script_t *script_new(const policy_t *policy) {
  script_t *script = NEW(script_t);
  script->policy = policy;
  script->memory_limit = POLICY_MEMORY_BYTES;
  script->L = lua_newstate(allocate, script);
  if (!script->L) memory_exhausted();
  *(script_t **)lua_getextraspace(script->L) = script; /* each coroutine gets a copy */
  return script;
}

void script_close(void *context) {
  script_t *script = context;
  lua_sethook(script->L, NULL, 0, 0);
  lua_close(script->L);
  free(script);
}

const char *script_call(script_t *script, lua_CFunction function, void *context,
                        allowance_t allowance) {
  lua_State *L = script->L;
  script->instructions_left = allowance.instructions;
  script_resume_clock(L, allowance.cpu_ns);
  script->overspent = false;
  script->refused_size = 0;
  script->json_values = script->json_reply_values = 0;
  lua_settop(L, 0);
  /* A hook works on the agent's text, so its time is also checked after each library call. Its
   * coroutine inherits this. */
  lua_sethook(L, on_tick, LUA_MASKCOUNT | (script->call ? LUA_MASKRET : 0), INSTRUCTIONS_PER_TICK);
  lua_pushcfunction(L, function);
  lua_pushlightuserdata(L, context);
  int status = lua_pcall(L, 1, 0, 0);
  buffer_free(&script->unescaped);
  if (status == LUA_OK) return NULL;
  if (script->refused_size) {
    lua_gc(L, LUA_GCCOLLECT);
    if (status == LUA_ERRMEM) return TOO_LARGE;
  }
  return lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1)
                                        : "the policy raised an error that is not text";
}

bool script_is_spent(const script_t *script) { return script->overspent || script->refused_size; }

static int finish_pcall(lua_State *L, int status, lua_KContext unused) {
  (void)unused;
  bool succeeded = status == LUA_OK || status == LUA_YIELD;
  if (!succeeded && script_is_spent(script_of(L))) return lua_error(L);
  luaL_checkstack(L, 1, NULL);
  lua_pushboolean(L, succeeded);
  lua_insert(L, 1);
  return lua_gettop(L);
}

int script_pcall(lua_State *L) {
  luaL_checkany(L, 1);
  return finish_pcall(L, lua_pcallk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, 0, finish_pcall), 0);
}

static int close_buffer(lua_State *L) {
  buffer_free(lua_touserdata(L, 1));
  return 0;
}

buffer_t *script_push_buffer(lua_State *L) {
  static const luaL_Reg closers[] = {{"__close", close_buffer}, {"__gc", close_buffer}, {0}};
  buffer_t *buffer = lua_newuserdatauv(L, sizeof *buffer, 0);
  *buffer = (buffer_t){0};
  if (luaL_newmetatable(L, BUFFER)) luaL_setfuncs(L, closers, 0);
  lua_setmetatable(L, -2);
  lua_toclose(L, -1);
  return buffer;
}

void script_wrap(lua_State *L, const char *name, lua_CFunction wrapper) {
  lua_getfield(L, -1, name);
  lua_pushcclosure(L, wrapper, 1);
  lua_setfield(L, -2, name);
}

int script_call_wrapped(lua_State *L) { return lua_tocfunction(L, lua_upvalueindex(1))(L); }
