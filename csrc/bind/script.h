/* The Lua state in which one load of a policy runs, and in which its hooks then live. It has a
 * memory budget, and each entry has a budget of instructions and CPU time. */
#pragma once

#include "bind/bind.h"

#define NS_PER_MS INT64_C(1000000)

typedef struct {
  lua_State *L;
  const policy_t *policy; /* which owns the script */
  size_t memory, memory_limit;
  size_t peak;          /* of `memory`, since a hook last began or resumed */
  size_t refused_size;  /* of an allocation over the limit; 0 again if a collection made room */
  int spare_coroutine;  /* a reference to one whose hook has returned, or 0 */
  int64_t cpu_ns;       /* the latest reading of the thread's CPU clock */
  int64_t looked_at_ns; /* when it was taken, on the coarse clock */
  unsigned looks;

  /* Of the latest entry. */
  hook_call_t *call; /* NULL but in a hook */
  int64_t instructions_left;
  int64_t cpu_deadline_ns;               /* on the thread's CPU clock */
  buffer_t unescaped;                    /* the JSON string that is being read */
  size_t json_values, json_reply_values; /* made free of charge, of a request and of replies */
  bool overspent;
} script_t;

script_t *script_new(const policy_t *policy);
void script_close(void *script);
static inline script_t *script_of(lua_State *L) { return *(script_t **)lua_getextraspace(L); }

/* The one way in. `function` gets `context` as a light userdata, and may longjmp. Returns NULL, or
 * the error's text, which lasts until the next call. */
const char *script_call(script_t *script, lua_CFunction function, void *context,
                        allowance_t allowance);

/* What the latest call has left. */
allowance_t script_allowance_left(const script_t *script);

/* Whether the latest call has met its budget of time or memory. */
bool script_is_spent(const script_t *script);

/* For C that may run long. It raises if the time is up, and costs next to nothing. */
void script_check_time(lua_State *L);

/* Work between these two is not charged to the budget of time. */
int64_t script_pause_clock(lua_State *L);
void script_resume_clock(lua_State *L, int64_t paused);

/* pcall for policies: it does not catch a spent budget. */
int script_pcall(lua_State *L);

/* Pushes an empty buffer, which is freed when the running function returns or raises. */
buffer_t *script_push_buffer(lua_State *L);

/* Puts `wrapper` in the place of a function in the table on top of the stack. That is one of Lua's
 * own with no upvalues, which the wrapper runs with script_call_wrapped. */
void script_wrap(lua_State *L, const char *name, lua_CFunction wrapper);
int script_call_wrapped(lua_State *L);

/* snapshot.c: fills `policy` from the description on top of the stack. May longjmp. */
void snapshot_build(lua_State *L, policy_t *policy, bool with_secrets);

/* bounded_library.c and string_patterns.c replace the functions of Lua's library that could run on
 * past any budget. */
void bounded_library_open(lua_State *L);
void string_patterns_open(lua_State *L);

/* These add their functions to the table on top of the stack. */
void hooks_add_functions(lua_State *L);
void json_values_add_functions(lua_State *L);

/* state.c: pushes a `state`. That of a policy's own Lua state has no `owner`; any other belongs to
 * the policy whose handle is at that index. */
void bind_push_state(lua_State *L, int owner);

/* decide.c: a method of a policy's handle. */
int bind_decide(lua_State *L);

/* hooks.c. hooks_open takes the table of bridge.policy.hooks from the top of the stack. */
extern const policy_hooks_t script_hooks;
void hooks_open(lua_State *L);
