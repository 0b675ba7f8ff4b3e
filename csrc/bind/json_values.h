/* JSON as a policy's Lua values: what json_values.c, which reads, tells to_json.c. null is the
 * light userdata NULL. */
#pragma once

#include "bind/script.h"

#define JSON_TOO_MANY_REASON "it has more than 500,000 values"
#define JSON_TOO_MANY_TEXT "The request's body cannot be read as JSON: " JSON_TOO_MANY_REASON "."

/* Whether the table at `index` was read from an array, which matters once it is empty. */
bool json_is_array(lua_State *L, int index);

/* The text of the table at `index`, if it is large and nothing has looked into it yet. Otherwise it
 * has no data, and the table is filled in. */
slice_t json_unread_text(lua_State *L, int index);

/* The text of the number under the key at `key` in the table at `index`, if it was read from one
 * that Lua cannot hold. Otherwise it has no data. */
slice_t json_oversized_text(lua_State *L, int index, int key);

/* (value) gives its text. */
int json_write_value(lua_State *L);
