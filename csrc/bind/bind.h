/* The module "bridge.core": one file for each of its tables. C never calls back into the state that
 * loads it. That state waits in core.loop.wait, and then asks its handles what has happened.
 *
 * Any lua_* call that allocates may longjmp, so a function here holds nothing across one that only
 * it would free: a handle is made empty first, and filled in after. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "core/observe/observer.h"

typedef struct {
  loop_t loop;
  budget_t budget;
  observer_t observer;
  alarm_t wait_alarm;
  task_t wake_task; /* makes a wait of no time one turn of the loop */
} runtime_t;

/* Calls each opener, and stores its table under its name in the table on top of the stack. */
void bind_add_tables(lua_State *L, const luaL_Reg *openers);

/* What the guest has: nothing that needs TLS or DNS. */
int bind_open_core(lua_State *L);
int luaopen_bridge_core(lua_State *L);

/* Each pushes its table. */
int bind_open_askers(lua_State *L);
int bind_open_base64(lua_State *L);
int bind_open_confine(lua_State *L);
int bind_open_control(lua_State *L);
int bind_open_fetch(lua_State *L);
int bind_open_json(lua_State *L);
int bind_open_launch(lua_State *L);
int bind_open_ledger(lua_State *L);
int bind_open_link(lua_State *L);
int bind_open_loop(lua_State *L);
int bind_open_metrics(lua_State *L);
int bind_open_observer(lua_State *L);
int bind_open_policy(lua_State *L);
int bind_open_ports(lua_State *L);
int bind_open_process(lua_State *L);
int bind_open_proxy(lua_State *L);
int bind_open_relay(lua_State *L);
int bind_open_secrets(lua_State *L);
int bind_open_stream(lua_State *L);
int bind_open_system(lua_State *L);
int bind_open_upstream(lua_State *L);
int bind_open_yaml(lua_State *L);

/* Add the functions on files to the table on top of the stack. */
void bind_add_files(lua_State *L);
void bind_add_entries(lua_State *L);

runtime_t *bind_runtime(lua_State *L);

/* A write to a closed pipe must not end a program that has left SIGPIPE as it is. */
sigset_t bind_block_sigpipe(void);
void bind_restore_sigpipe(const sigset_t *before);
policy_t *bind_check_policy(lua_State *L, int index);
relay_t *bind_check_relay(lua_State *L, int index);
liveness_t *bind_retain_liveness(lua_State *L, int index); /* of a link */

/* Handles: a userdata that holds a pointer. `close` also serves as __close and __gc. */
void bind_define_handle(lua_State *L, const char *type, const luaL_Reg *methods,
                        lua_CFunction close);
void **bind_new_handle(lua_State *L, const char *type);
void *bind_check_handle(lua_State *L, int index, const char *type);
/* Empties the handle at index 1. NULL if it was empty. */
void *bind_take_handle(lua_State *L, const char *type);

slice_t bind_check_slice(lua_State *L, int index);
/* A string with no NUL in it. */
const char *bind_check_text(lua_State *L, int index);
/* A list of such strings, ending in NULL. It lasts while the list and the stack's new top do. */
char **bind_check_strings(lua_State *L, int index);
int bind_check_int(lua_State *L, int index);
void bind_push_slice(lua_State *L, slice_t slice);

/* Set fields of the table on top of the stack. */
void bind_set_slice(lua_State *L, const char *key, slice_t value);
void bind_set_integer(lua_State *L, const char *key, lua_Integer value);
void bind_set_boolean(lua_State *L, const char *key, bool value);
void bind_push_headers(lua_State *L, const headers_t *headers);

/* Returns nil, a message and the error's name, such as "ENOENT". */
int bind_fail(lua_State *L, int error);
/* Returns true, or fails. */
int bind_result(lua_State *L, int error);
