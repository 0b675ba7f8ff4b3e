/* What json() gives a hook. Tables can cost thirty times their text, and most checks read one field
 * of a long conversation. So a large array or object near the top starts as an empty table, and is
 * filled in when something first looks into it. So does the longest one at the top of any text,
 * whose end the check has found anyway. */
#include "bind/json_values.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "core/base/json_reader.h"
#include "core/base/utf8.h"

#define TOO_MANY_IN_REPLY "cannot read JSON: it has more than 2,000,000 values"
#define LARGE_BYTES (64 * KIB)
#define MIN_UNREAD_BYTES 256 /* a shorter one is as quickly read as put off */
#define MAX_UNREAD_DEPTH 3   /* each such level is one more pass over the text */
#define USUAL_MEMBERS 4      /* a table would grow three times on its way there */
#define SAFE_DIGITS 18       /* of any integer that Lua can hold */

/* Their addresses are keys in the registry: of two metatables, and of two tables with weak keys. */
static const char array_key, unread_key, origins_key, oversized_key;

/* A first reading of a large text costs the hook none of its time. Since others wait for it, and a
 * value costs far more than its bytes, its values are counted instead. */
typedef enum { COST_TIMED, COST_OF_REPLY, COST_OF_REQUEST } cost_t;

/* Where an unread table comes from. As a userdata, its user value holds the whole text. */
typedef struct {
  slice_t text;
  int depth;
  cost_t cost;
} origin_t;

typedef struct {
  lua_State *L;
  int document; /* the index of the whole text */
  cost_t cost;
  slice_t known; /* a value whose end need not be looked for */
  int room;      /* that a new table starts with */
  buffer_t *scratch;
  json_reader_t reader;
} decoder_t;

static bool has_metatable(lua_State *L, int index, const char *key) {
  if (!lua_getmetatable(L, index)) return false;
  lua_rawgetp(L, LUA_REGISTRYINDEX, key);
  bool has = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return has;
}

static void set_metatable(lua_State *L, const char *key) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, key);
  lua_setmetatable(L, -2);
}

/* Pushes what the weak table `key` has for the table at `index`, which is absolute. */
static int push_note(lua_State *L, const char *key, int index) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, key);
  lua_pushvalue(L, index);
  int type = lua_rawget(L, -2);
  lua_remove(L, -2);
  return type;
}

/* Pops the note. */
static void set_note(lua_State *L, const char *key, int index) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, key);
  lua_pushvalue(L, index);
  lua_rotate(L, -3, -1);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

bool json_is_array(lua_State *L, int index) { return has_metatable(L, index, &array_key); }

slice_t json_oversized_text(lua_State *L, int index, int key) {
  int top = lua_gettop(L);
  slice_t text = {0};
  if (push_note(L, &oversized_key, index) == LUA_TTABLE) {
    lua_pushvalue(L, key);
    text.data = lua_rawget(L, -2) == LUA_TSTRING ? lua_tolstring(L, -1, &text.size) : NULL;
  }
  lua_settop(L, top);
  return text;
}

/* A whole number is an integer however it is written. What follows `text` is no part of a number.
 * Returns whether the value is too large for Lua to hold exactly. */
static bool push_number(lua_State *L, slice_t text) {
  bool is_negative = text.data[0] == '-';
  slice_t digits = slice_skip(text, is_negative);
  int64_t count = digits.size <= SAFE_DIGITS ? slice_to_count(digits) : -1;
  if (count >= 0) {
    lua_pushinteger(L, is_negative ? -count : count);
    return false;
  }
  double number = strtod(text.data, NULL);
  long double exact =
      fabs(number) < 0x1p53 || fabs(number) > 0x1p63 ? number : strtold(text.data, NULL);
  bool fits = exact >= -0x1p63L && exact < 0x1p63L;
  if (fits && exact == (long double)(lua_Integer)exact)
    lua_pushinteger(L, (lua_Integer)exact);
  else /* It must not be rounded to the lowest integer, which it would then equal. */
    lua_pushnumber(L, number == -0x1p63 ? -0x1.0000000000001p63 : number);
  return !fits;
}

/* The table, a key and its value are on top of the stack. */
static void note_oversized(lua_State *L, slice_t text) {
  int table = lua_gettop(L) - 2;
  if (push_note(L, &oversized_key, table) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    set_note(L, &oversized_key, table);
  }
  lua_pushvalue(L, table + 1);
  bind_push_slice(L, text);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

/* Leaves the reader where it was, and the table as it is, unless the value is large. */
static bool leave_unread(decoder_t *decoder, int depth) {
  json_reader_t *reader = &decoder->reader;
  slice_t before = reader->rest;
  bool is_known = before.data == decoder->known.data;
  if (!is_known && (depth > MAX_UNREAD_DEPTH || before.size < LARGE_BYTES)) return false;
  slice_t text = is_known ? decoder->known : json_view_value(reader);
  if (text.size < (is_known ? MIN_UNREAD_BYTES : LARGE_BYTES)) {
    reader->rest = before;
    return false;
  }
  reader->rest = slice_skip(before, text.size);
  reader->after_value = true;
  lua_State *L = decoder->L;
  origin_t *origin = lua_newuserdatauv(L, sizeof *origin, 1);
  *origin = (origin_t){text, depth, decoder->cost};
  lua_pushvalue(L, decoder->document);
  lua_setiuservalue(L, -2, 1);
  set_note(L, &origins_key, lua_gettop(L) - 1);
  set_metatable(L, &unread_key);
  return true;
}

/* False past the limit. */
static bool count_value(const decoder_t *decoder) {
  script_t *script = script_of(decoder->L);
  if (decoder->cost == COST_OF_REQUEST) return ++script->json_values <= MAX_JSON_VALUES;
  return decoder->cost == COST_TIMED || ++script->json_reply_values <= MAX_JSON_REPLY_VALUES;
}

static void fill(decoder_t *decoder, int depth);

/* Below the top, the table and the value's key are on the stack. */
static void push_value(decoder_t *decoder, int depth) {
  lua_State *L = decoder->L;
  int first = json_peek(&decoder->reader);
  if (first == '{' || first == '[') {
    lua_createtable(L, first == '[' ? decoder->room : 0, first == '{' ? decoder->room : 0);
    if (depth == 0)
      fill(decoder, 0);
    else if (!leave_unread(decoder, depth))
      fill(decoder, MAX_UNREAD_DEPTH); /* nothing in it is large, or near the top */
  } else if (first == '"') {
    bind_push_slice(L, json_view_string(&decoder->reader, decoder->scratch));
  } else {
    slice_t text = json_view_value(&decoder->reader);
    if (first == 'n')
      lua_pushlightuserdata(L, NULL);
    else if (first == 't' || first == 'f')
      lua_pushboolean(L, first == 't');
    else if (push_number(L, text) && depth > 0)
      note_oversized(L, text);
  }
}

/* Reads an array or an object into the table on top of the stack. Past the count of values it
 * leaves a flaw in the reader, and adds no part that is not whole. */
static void fill(decoder_t *decoder, int depth) {
  lua_State *L = decoder->L;
  json_reader_t *reader = &decoder->reader;
  luaL_checkstack(L, 8, NULL);
  bool is_array = json_peek(reader) == '[';
  slice_t key;
  (is_array ? json_enter_array : json_enter_object)(reader);
  for (lua_Integer index = 1;
       is_array ? json_next_item(reader) : json_view_key(reader, decoder->scratch, &key); index++) {
    if (is_array)
      lua_pushinteger(L, index);
    else
      bind_push_slice(L, key);
    push_value(decoder, depth + 1);
    if (!count_value(decoder)) {
      reader->flaw = JSON_TOO_MANY;
      lua_pop(L, 2);
      return;
    }
    lua_rawset(L, -3);
    if (decoder->cost == COST_TIMED && index % 64 == 0) script_check_time(L);
  }
  lua_pushnil(L);
  lua_setmetatable(L, -2);
  if (is_array) set_metatable(L, &array_key);
}

static void start_decoder(decoder_t *decoder, lua_State *L, int document, const origin_t *origin) {
  decoder->L = L;
  decoder->document = document;
  decoder->cost = origin->cost;
  decoder->known = (slice_t){0};
  decoder->room = origin->text.size < LARGE_BYTES ? USUAL_MEMBERS : 0;
  decoder->scratch = &script_of(L)->unescaped;
  json_reader_init_text(&decoder->reader, origin->text);
}

/* (unread table) */
static int fill_unread(lua_State *L) {
  push_note(L, &origins_key, 1);
  const origin_t *origin = lua_touserdata(L, -1);
  lua_getiuservalue(L, -1, 1);
  decoder_t decoder;
  start_decoder(&decoder, L, lua_gettop(L), origin);
  int64_t paused = script_pause_clock(L);
  lua_pushvalue(L, 1);
  fill(&decoder, origin->depth);
  if (origin->cost != COST_TIMED) script_resume_clock(L, paused);
  if (decoder.reader.flaw)
    return luaL_error(L, "%s",
                      origin->cost == COST_OF_REPLY ? TOO_MANY_IN_REPLY : JSON_TOO_MANY_TEXT);
  lua_pushnil(L);
  set_note(L, &origins_key, 1);
  return 0;
}

static void fill_if_unread(lua_State *L, int index) {
  if (!has_metatable(L, index, &unread_key)) return;
  lua_pushcfunction(L, fill_unread);
  lua_pushvalue(L, index);
  lua_call(L, 1, 0);
}

slice_t json_unread_text(lua_State *L, int index) {
  if (!has_metatable(L, index, &unread_key)) return (slice_t){0};
  push_note(L, &origins_key, index);
  const origin_t *origin = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (origin->text.size >= LARGE_BYTES) return origin->text;
  fill_if_unread(L, index);
  return (slice_t){0};
}

static int call_when_filled(lua_State *L) {
  fill_if_unread(L, 1);
  return script_call_wrapped(L);
}

/* Lua's own would give out the `next` that fills nothing. */
static int pairs_when_filled(lua_State *L) {
  fill_if_unread(L, 1);
  bool has_own = luaL_getmetafield(L, 1, "__pairs") != LUA_TNIL;
  lua_pop(L, has_own);
  int count = script_call_wrapped(L);
  if (has_own) return count;
  lua_getglobal(L, "next");
  lua_replace(L, -count - 1);
  return count;
}

/* (text, whether it is the API's, whether this is its first reading) gives the value, or nil and
 * the reason. A later reading must follow a sound first.
 *
 * The API's text is read as the agent would read it. A hook that took it for something other than
 * JSON might let it past a redaction, so one that is too deep or dense to read raises. */
static int read_json(lua_State *L) {
  static const char *const reasons[] = {
      [JSON_MALFORMED] = "it is malformed",
      [JSON_NOT_UTF8] = "a string is not UTF-8",
      [JSON_LONE_SURROGATE] = "a string has half of a surrogate pair",
      [JSON_REPEATED_KEY] = "an object has the same key twice",
      [JSON_TOO_DEEP] = "it is nested more than 64 deep",
      [JSON_TOO_MANY] = JSON_TOO_MANY_REASON,
  };
  slice_t text = bind_check_slice(L, 1);
  bool is_reply = lua_toboolean(L, 2), is_marked = slice_starts_with(text, BYTE_ORDER_MARK);
  if (is_reply && is_marked) text = slice_skip(text, BYTE_ORDER_MARK.size);
  bool is_first = lua_toboolean(L, 3), is_free = is_first && text.size >= LARGE_BYTES;
  int64_t paused = is_free ? script_pause_clock(L) : 0;
  json_findings_t findings = {0};
  json_flaw_t flaw = is_first ? json_check(text, !is_reply, &findings) : JSON_SOUND;
  if (!flaw) {
    decoder_t decoder;
    cost_t cost = !is_free ? COST_TIMED : is_reply ? COST_OF_REPLY : COST_OF_REQUEST;
    start_decoder(&decoder, L, 1, &(origin_t){text, 0, cost});
    decoder.known = findings.longest_table;
    push_value(&decoder, 0);
    flaw = decoder.reader.flaw;
    findings.offset = text.size - decoder.reader.rest.size;
  }
  if (is_free) script_resume_clock(L, paused);
  if (!flaw) return 1;
  if (is_reply && flaw == JSON_TOO_MANY) return luaL_error(L, "%s", TOO_MANY_IN_REPLY);
  if (is_reply && flaw == JSON_TOO_DEEP)
    return luaL_error(L, "cannot read JSON: %s", reasons[flaw]);
  lua_pushnil(L);
  if (is_marked && !is_reply)
    lua_pushliteral(L, "it starts with a byte-order mark");
  else
    lua_pushfstring(L, "%s, at byte %I", reasons[flaw], (lua_Integer)findings.offset);
  return 2;
}

/* The upvalues are the text, and what its check has found: nothing yet, true, or a flaw. */
static int read_reply(lua_State *L) {
  const int text = lua_upvalueindex(1), verdict = lua_upvalueindex(2);
  lua_settop(L, 0);
  if (lua_isstring(L, verdict)) {
    lua_pushnil(L);
    lua_pushvalue(L, verdict);
    return 2;
  }
  lua_pushvalue(L, text);
  lua_pushboolean(L, true);
  lua_pushboolean(L, lua_isnil(L, verdict));
  int count = read_json(L);
  lua_copy(L, count == 2 ? -1 : 2, verdict);
  return count;
}

/* (text) gives the `json` of a response or an event. Each call of that gives a new value. */
static int new_reply_reader(lua_State *L) {
  lua_settop(L, 1);
  lua_pushnil(L);
  lua_pushcclosure(L, read_reply, 2);
  return 1;
}

static void add_weak_table(lua_State *L, const char *key) {
  lua_newtable(L);
  lua_newtable(L);
  bind_set_slice(L, "__mode", SLICE("k"));
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, key);
}

/* An unread table's metamethods are Lua's plain functions, once it is filled. Those that go past
 * metamethods fill it too, so no policy can tell it from any other. */
static void add_unread_metatable(lua_State *L) {
  static const char *const raw[] = {"next",   "rawget",       "rawlen",
                                    "rawset", "getmetatable", "setmetatable"};
  static const char *const events[][2] = {
      {"__index", "rawget"}, {"__newindex", "rawset"}, {"__len", "rawlen"}};
  lua_newtable(L);
  for (size_t i = 0; i < COUNT_OF(events); i++) {
    lua_getglobal(L, events[i][1]);
    lua_setfield(L, -2, events[i][0]);
    script_wrap(L, events[i][0], call_when_filled);
  }
  lua_rawsetp(L, LUA_REGISTRYINDEX, &unread_key);
  lua_pushglobaltable(L);
  for (size_t i = 0; i < COUNT_OF(raw); i++) script_wrap(L, raw[i], call_when_filled);
  script_wrap(L, "pairs", pairs_when_filled);
  lua_pop(L, 1);
}

void json_values_add_functions(lua_State *L) {
  static const luaL_Reg functions[] = {{"read_json", read_json},
                                       {"reply_reader", new_reply_reader},
                                       {"to_json", json_write_value},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
  add_weak_table(L, &origins_key);
  add_weak_table(L, &oversized_key);
  add_unread_metatable(L);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &array_key);
}
