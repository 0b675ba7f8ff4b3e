/* string.find, match, gmatch and gsub, as Lua's manual has them, but within the budget of time.
 * Lua's own cannot be interrupted, and even "%s+$" takes hours over a body of spaces and an "x". */
#include <ctype.h>

#include "bind/script.h"

#define MAX_CAPTURES 32
#define MAX_NESTING 200
#define STEPS_PER_CHECK 16384

typedef struct {
  const char *start;
  enum { CAPTURE_OPEN, CAPTURE_TEXT, CAPTURE_POSITION } kind;
  size_t size;
} capture_t;

typedef struct {
  lua_State *L;
  const char *text, *text_end, *pattern, *pattern_end;
  const char *start, *end; /* of the latest match; NULL before the first */
  size_t steps;            /* since the time was checked */
  int nesting, count;
  capture_t captures[MAX_CAPTURES];
} matcher_t;

static inline void spend(matcher_t *matcher, size_t steps) {
  if ((matcher->steps += steps) < STEPS_PER_CHECK) return;
  matcher->steps = 0;
  script_check_time(matcher->L);
}

/* What follows a "%". */
static bool is_in_class(int byte, int letter) {
  static int (*const tests[26])(int) = {
      ['a' - 'a'] = isalpha, ['c' - 'a'] = iscntrl, ['d' - 'a'] = isdigit, ['g' - 'a'] = isgraph,
      ['l' - 'a'] = islower, ['p' - 'a'] = ispunct, ['s' - 'a'] = isspace, ['u' - 'a'] = isupper,
      ['w' - 'a'] = isalnum, ['x' - 'a'] = isxdigit};
  int lower = letter | 0x20;
  if (lower == 'z') return (byte == 0) == (letter == lower); /* from Lua 5.1, and still obeyed */
  if (lower < 'a' || lower > 'z' || !tests[lower - 'a']) return byte == letter;
  return (tests[lower - 'a'](byte) != 0) == (letter == lower);
}

/* `set` is at the "[", and `end` past the "]". */
static bool is_in_set(int byte, const char *set, const char *end) {
  const unsigned char *at = (const unsigned char *)set + 1, *last = (const unsigned char *)end - 1;
  bool is_negated = *at == '^';
  for (at += is_negated; at < last;) {
    bool is_class = *at == '%', is_range = !is_class && at[1] == '-' && at + 2 < last;
    if (is_class ? is_in_class(byte, at[1]) : byte >= *at && byte <= at[is_range ? 2 : 0])
      return !is_negated;
    at += is_class ? 2 : is_range ? 3 : 1;
  }
  return is_negated;
}

/* The end of an item that stands for one byte. */
static const char *item_end(const matcher_t *matcher, const char *item) {
  const char *at = item + 1, *end = matcher->pattern_end;
  if (*item == '%' && at == end) luaL_error(matcher->L, "malformed pattern (ends with '%%')");
  if (*item != '[') return at + (*item == '%');
  if (at < end && *at == '^') at++;
  for (const char *first = at; at < end; at += *at == '%' && at + 1 < end ? 2 : 1)
    if (*at == ']' && at > first) return at + 1;
  luaL_error(matcher->L, "malformed pattern (missing ']')");
  return end;
}

static inline bool fits(matcher_t *matcher, const char *at, const char *item, const char *end) {
  spend(matcher, (size_t)(end - item));
  if (at == matcher->text_end) return false;
  switch (*item) {
  case '.': return true;
  case '%': return is_in_class((unsigned char)*at, (unsigned char)item[1]);
  case '[': return is_in_set((unsigned char)*at, item, end);
  default: return *item == *at;
  }
}

/* Each of the next few takes one item at `*item`, and gives the new place in the text, or NULL. */

static const char *take_balanced(matcher_t *matcher, const char *at, const char **item) {
  if (matcher->pattern_end - *item < 4)
    luaL_error(matcher->L, "malformed pattern (missing arguments to '%%b')");
  char opener = (*item)[2], closer = (*item)[3];
  *item += 4;
  if (at == matcher->text_end || *at != opener) return NULL;
  for (size_t open = 1; ++at < matcher->text_end; spend(matcher, 1)) {
    if (*at != closer)
      open += *at == opener;
    else if (--open == 0)
      return at + 1;
  }
  return NULL;
}

static const char *take_frontier(matcher_t *matcher, const char *at, const char **item) {
  const char *set = *item + 2;
  if (set == matcher->pattern_end || *set != '[')
    luaL_error(matcher->L, "missing '[' after '%%f' in pattern");
  *item = item_end(matcher, set);
  spend(matcher, (size_t)(*item - set));
  int before = at == matcher->text ? 0 : (unsigned char)at[-1];
  int after = at == matcher->text_end ? 0 : (unsigned char)*at;
  return !is_in_set(before, set, *item) && is_in_set(after, set, *item) ? at : NULL;
}

static const char *take_capture_again(matcher_t *matcher, const char *at, const char **item) {
  int index = (*item)[1] - '1';
  if (index < 0 || index >= matcher->count || matcher->captures[index].kind == CAPTURE_OPEN) {
    luaL_error(matcher->L, "invalid capture index %%%d", index + 1);
    return NULL;
  }
  *item += 2;
  const capture_t *capture = &matcher->captures[index];
  spend(matcher, 1 + capture->size);
  slice_t rest = {at, (size_t)(matcher->text_end - at)}, text = {capture->start, capture->size};
  return capture->kind == CAPTURE_TEXT && slice_starts_with(rest, text) ? at + text.size : NULL;
}

/* Each of these matches all that is left of the pattern, and gives the match's end, or NULL. */

static const char *match(matcher_t *matcher, const char *at, const char *item);

static const char *match_opening(matcher_t *matcher, const char *at, const char *item) {
  if (matcher->count == MAX_CAPTURES) {
    luaL_error(matcher->L, "too many captures");
    return NULL;
  }
  bool is_position = item + 1 < matcher->pattern_end && item[1] == ')';
  matcher->captures[matcher->count++] =
      (capture_t){at, is_position ? CAPTURE_POSITION : CAPTURE_OPEN, 0};
  const char *end = match(matcher, at, item + 1 + is_position);
  if (!end) matcher->count--;
  return end;
}

static const char *match_closing(matcher_t *matcher, const char *at, const char *item) {
  for (int index = matcher->count; index-- > 0;) {
    capture_t *capture = &matcher->captures[index];
    if (capture->kind != CAPTURE_OPEN) continue;
    *capture = (capture_t){capture->start, CAPTURE_TEXT, (size_t)(at - capture->start)};
    const char *end = match(matcher, at, item + 1);
    if (!end) capture->kind = CAPTURE_OPEN;
    return end;
  }
  luaL_error(matcher->L, "invalid pattern capture");
  return NULL;
}

/* `mark` is the "*", "+" or "-" after an item that fits at least once. */
static const char *match_repeated(matcher_t *matcher, const char *at, const char *item,
                                  const char *mark) {
  const char *end, *shortest = at + (*mark == '+');
  if (*mark == '-') {
    while (!(end = match(matcher, at, mark + 1)) && fits(matcher, at, item, mark)) at++;
    return end;
  }
  if (*item == '.') at = matcher->text_end;
  while (fits(matcher, at, item, mark)) at++;
  while (!(end = match(matcher, at, mark + 1)) && at > shortest) at--;
  return end;
}

static const char *match_items(matcher_t *matcher, const char *at, const char *item) {
  while (at && item < matcher->pattern_end) {
    bool is_last = item + 1 == matcher->pattern_end;
    int escaped = *item == '%' && !is_last ? item[1] : 0;
    if (*item == '(') return match_opening(matcher, at, item);
    if (*item == ')') return match_closing(matcher, at, item);
    if (*item == '$' && is_last) return at == matcher->text_end ? at : NULL;
    if (escaped == 'b' || escaped == 'f' || (escaped >= '0' && escaped <= '9')) {
      at = escaped == 'b'   ? take_balanced(matcher, at, &item)
           : escaped == 'f' ? take_frontier(matcher, at, &item)
                            : take_capture_again(matcher, at, &item);
      continue;
    }
    const char *next = item_end(matcher, item), *end;
    int mark = next < matcher->pattern_end ? *next : 0;
    bool is_optional = mark == '*' || mark == '-' || mark == '?';
    bool is_there = fits(matcher, at, item, next);
    if (is_there && (mark == '*' || mark == '-' || mark == '+'))
      return match_repeated(matcher, at, item, next);
    if (is_there && mark == '?' && (end = match(matcher, at + 1, next + 1))) return end;
    if (!is_optional) at = is_there ? at + 1 : NULL;
    item = next + is_optional;
  }
  return at;
}

static const char *match(matcher_t *matcher, const char *at, const char *item) {
  if (++matcher->nesting > MAX_NESTING) luaL_error(matcher->L, "pattern too complex");
  spend(matcher, 1);
  at = match_items(matcher, at, item);
  matcher->nesting--;
  return at;
}

/* Finds the first match from `at` on, but not an empty one at the end of the latest. */
static bool search(matcher_t *matcher, const char *at, bool is_anchored) {
  for (;; at++) {
    matcher->count = matcher->nesting = 0;
    const char *end = match(matcher, at, matcher->pattern + is_anchored);
    if (end && end != matcher->end) {
      matcher->start = at;
      matcher->end = end;
      return true;
    }
    if (is_anchored || at == matcher->text_end) return false;
  }
}

/* The text and the pattern are the first two arguments. */
static void prepare(matcher_t *matcher, lua_State *L) {
  slice_t text = bind_check_slice(L, 1), pattern = bind_check_slice(L, 2);
  memset(matcher, 0, offsetof(matcher_t, captures));
  matcher->L = L;
  matcher->text = text.data;
  matcher->text_end = text.data + text.size;
  matcher->pattern = pattern.data;
  matcher->pattern_end = pattern.data + pattern.size;
}

/* Where the third argument says to begin, or NULL if that is past the end. */
static const char *first_place(const matcher_t *matcher) {
  lua_Integer given = luaL_optinteger(matcher->L, 3, 1), size = matcher->text_end - matcher->text;
  lua_Integer offset = given > 0 ? given - 1 : given == 0 || given < -size ? 0 : size + given;
  return offset > size ? NULL : matcher->text + offset;
}

/* With no captures, the whole match stands for the first. */
static void push_capture(const matcher_t *matcher, int index) {
  const capture_t *capture = &matcher->captures[index];
  if (index == 0 && matcher->count == 0)
    lua_pushlstring(matcher->L, matcher->start, (size_t)(matcher->end - matcher->start));
  else if (index >= matcher->count)
    luaL_error(matcher->L, "invalid capture index %%%d in replacement string", index + 1);
  else if (capture->kind == CAPTURE_OPEN)
    luaL_error(matcher->L, "unfinished capture");
  else if (capture->kind == CAPTURE_POSITION)
    lua_pushinteger(matcher->L, capture->start - matcher->text + 1);
  else
    lua_pushlstring(matcher->L, capture->start, capture->size);
}

static int push_captures(const matcher_t *matcher, int at_least) {
  int count = matcher->count > at_least ? matcher->count : at_least;
  luaL_checkstack(matcher->L, count, "too many captures");
  for (int index = 0; index < count; index++) push_capture(matcher, index);
  return count;
}

static int push_nothing_found(lua_State *L) {
  luaL_pushfail(L);
  return 1;
}

static bool is_plain(const matcher_t *matcher) {
  for (const char *at = matcher->pattern; at < matcher->pattern_end; at++)
    if (*at && strchr("^$*+?.([%-", *at)) return false;
  return true;
}

static int string_find(lua_State *L) {
  matcher_t matcher;
  prepare(&matcher, L);
  const char *at = first_place(&matcher);
  if (at && (lua_toboolean(L, 4) || is_plain(&matcher))) {
    size_t size = (size_t)(matcher.pattern_end - matcher.pattern);
    matcher.start = memmem(at, (size_t)(matcher.text_end - at), matcher.pattern, size);
    matcher.end = matcher.start ? matcher.start + size : NULL;
  } else if (at) {
    search(&matcher, at, *matcher.pattern == '^');
  }
  if (!matcher.start) return push_nothing_found(L);
  lua_pushinteger(L, matcher.start - matcher.text + 1);
  lua_pushinteger(L, matcher.end - matcher.text);
  return 2 + push_captures(&matcher, 0);
}

static int string_match(lua_State *L) {
  matcher_t matcher;
  prepare(&matcher, L);
  const char *at = first_place(&matcher);
  return at && search(&matcher, at, *matcher.pattern == '^') ? push_captures(&matcher, 1)
                                                             : push_nothing_found(L);
}

/* The upvalues are the text, the pattern and the matcher, whose `start` is where to go on. */
static int next_match(lua_State *L) {
  matcher_t *matcher = lua_touserdata(L, lua_upvalueindex(3));
  matcher->L = L;
  if (!matcher->start || !search(matcher, matcher->start, false)) return 0;
  int count = push_captures(matcher, 1);
  matcher->start = matcher->end;
  return count;
}

static int string_gmatch(lua_State *L) {
  lua_settop(L, 3);
  matcher_t *matcher = lua_newuserdatauv(L, sizeof *matcher, 0);
  prepare(matcher, L);
  matcher->start = first_place(matcher);
  lua_remove(L, 3);
  lua_pushcclosure(L, next_match, 3);
  return 1;
}

static void add_template(matcher_t *matcher, luaL_Buffer *out) {
  slice_t template = bind_check_slice(matcher->L, 3);
  spend(matcher, template.size);
  for (const char *at = template.data, *end = at + template.size; at < end; at++) {
    if (*at != '%' || *++at == '%') {
      luaL_addchar(out, *at);
    } else if (*at == '0') {
      luaL_addlstring(out, matcher->start, (size_t)(matcher->end - matcher->start));
    } else if (*at >= '1' && *at <= '9') {
      push_capture(matcher, *at - '1');
      luaL_addvalue(out);
    } else {
      luaL_error(matcher->L, "invalid use of '%%' in replacement string");
    }
  }
}

/* The replacement is a function or a table. */
static void add_looked_up(const matcher_t *matcher, luaL_Buffer *out) {
  lua_State *L = matcher->L;
  if (lua_isfunction(L, 3)) {
    lua_pushvalue(L, 3);
    lua_call(L, push_captures(matcher, 1), 1);
  } else {
    push_capture(matcher, 0);
    lua_gettable(L, 3);
  }
  if (lua_isstring(L, -1)) {
    luaL_addvalue(out);
  } else if (lua_toboolean(L, -1)) {
    luaL_error(L, "invalid replacement value (a %s)", luaL_typename(L, -1));
  } else {
    lua_pop(L, 1);
    luaL_addlstring(out, matcher->start, (size_t)(matcher->end - matcher->start));
  }
}

static int string_gsub(lua_State *L) {
  matcher_t matcher;
  prepare(&matcher, L);
  bool is_template = lua_isstring(L, 3), is_anchored = *matcher.pattern == '^';
  luaL_argexpected(L, is_template || lua_isfunction(L, 3) || lua_istable(L, 3), 3,
                   "string/function/table");
  lua_Integer count = 0, most = luaL_optinteger(L, 4, LUA_MAXINTEGER);
  if (is_anchored && most > 1) most = 1;
  const char *at = matcher.text;
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  for (; count < most && search(&matcher, at, is_anchored); count++, at = matcher.end) {
    luaL_addlstring(&out, at, (size_t)(matcher.start - at));
    if (is_template)
      add_template(&matcher, &out);
    else
      add_looked_up(&matcher, &out);
  }
  if (count) {
    luaL_addlstring(&out, at, (size_t)(matcher.text_end - at));
    luaL_pushresult(&out);
  } else {
    lua_pushvalue(L, 1);
  }
  lua_pushinteger(L, count);
  return 2;
}

void string_patterns_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"find", string_find},
                                       {"match", string_match},
                                       {"gmatch", string_gmatch},
                                       {"gsub", string_gsub},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
