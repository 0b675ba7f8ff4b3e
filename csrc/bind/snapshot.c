/* Copies what bridge.policy has compiled, and already checked, into a snapshot. Each function
 * reads the table on top of the stack. */
#include "bind/script.h"
#include "core/base/bounds.h"
#include "core/policy/rate.h"

/* Runs the body with each item of list `key` on top of the stack. */
#define EACH_ITEM(L, key, index)                                                                   \
  for (size_t index = (lua_getfield(L, -1, key), 0); next_item(L, index); lua_pop(L, 1), index++)

static bool next_item(lua_State *L, size_t index) {
  if (lua_rawgeti(L, -1, (lua_Integer)index + 1) != LUA_TNIL) return true;
  lua_pop(L, 2);
  return false;
}

static size_t get_count(lua_State *L, const char *key) {
  size_t count =
      lua_getfield(L, -1, key) == LUA_TTABLE ? lua_rawlen(L, -1) : (size_t)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return count;
}

static bool get_flag(lua_State *L, const char *key) {
  lua_getfield(L, -1, key);
  bool flag = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return flag;
}

/* A missing text has no data. */
static slice_t get_text(lua_State *L, policy_t *policy, const char *key) {
  slice_t text = {0};
  if (lua_getfield(L, -1, key) == LUA_TSTRING)
    text = arena_copy(&policy->arena, bind_check_slice(L, -1));
  lua_pop(L, 1);
  return text;
}

static hook_t get_hook(lua_State *L, const char *key) {
  if (lua_getfield(L, -1, key) == LUA_TFUNCTION) return luaL_ref(L, LUA_REGISTRYINDEX);
  lua_pop(L, 1);
  return 0;
}

static span_name_t get_span(lua_State *L, policy_t *policy, const char *key) {
  return (span_name_t){get_text(L, policy, key), get_hook(L, key)};
}

static rate_t *get_rate(lua_State *L, policy_t *policy) {
  rate_t *rate = NULL;
  if (lua_getfield(L, -1, "rate") == LUA_TTABLE)
    rate = rate_new(&policy->arena, get_count(L, "count"), get_count(L, "window_ms"));
  lua_pop(L, 1);
  return rate;
}

static names_t get_names(lua_State *L, policy_t *policy, const char *key) {
  names_t names = {.count = get_count(L, key)};
  names.items = arena_allocate(&policy->arena, names.count * sizeof(slice_t));
  EACH_ITEM (L, key, i) names.items[i] = arena_copy(&policy->arena, bind_check_slice(L, -1));
  return names;
}

static header_list_t get_header_list(lua_State *L, policy_t *policy, const char *key) {
  header_list_t list = {0};
  EACH_ITEM (L, key, i) {
    slice_t name = bind_check_slice(L, -1);
    bool is_prefix = slice_ends_with(name, SLICE("*"));
    names_t *names = is_prefix ? &list.prefixes : &list.whole;
    names->items = arena_grow(&policy->arena, names->items, names->count, sizeof name);
    names->items[names->count++] =
        arena_copy(&policy->arena, slice_take(name, name.size - is_prefix));
  }
  return list;
}

/* Routes share their parts, so each is copied once, and remembers its copy. */
static const part_t *get_part(lua_State *L, policy_t *policy) {
  lua_rawgeti(L, -1, 1);
  part_t *part = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (part) return part;
  part = arena_allocate(&policy->arena, sizeof *part);
  size_t text_count = get_count(L, "texts");
  *part = (part_t){.kind = !text_count      ? PART_REST
                           : text_count > 1 ? PART_PARAMETER
                                            : PART_LITERAL,
                   .texts = arena_allocate(&policy->arena, text_count * sizeof(segment_t)),
                   .parameter_count = get_count(L, "parameters")};
  EACH_ITEM (L, "texts", i) {
    part->texts[i] = (segment_t){get_text(L, policy, "raw"), get_text(L, policy, "decoded")};
    part->fixed_size += part->texts[i].decoded.size;
    part->gaps = i;
  }
  part->parameters = arena_allocate(&policy->arena, part->parameter_count * sizeof(parameter_t));
  EACH_ITEM (L, "parameters", i)
    part->parameters[i] = (parameter_t){get_text(L, policy, "name"), get_text(L, policy, "choice")};
  lua_pushlightuserdata(L, part);
  lua_rawseti(L, -2, 1);
  return part;
}

static void add_route(lua_State *L, policy_t *policy, const rule_t *rule, routes_t **routes) {
  route_t *route = arena_zeroed(&policy->arena, sizeof *route);
  route->rule = rule;
  route->trailing_slash = get_flag(L, "trailing_slash");
  route->count = get_count(L, "parts");
  route->parts = arena_allocate(&policy->arena, route->count * sizeof(part_t));
  EACH_ITEM (L, "methods", i) {
    int index = method_find(bind_check_slice(L, -1));
    if (index >= 0) route->methods |= 1U << index;
  }
  EACH_ITEM (L, "parts", i) route->parts[i] = *get_part(L, policy);
  routes_add(routes, &policy->arena, route);
}

/* Its `body` is not held, so it has no say in the budget or in the size of a reply. */
static void make_upload(lua_State *L, policy_t *policy, rule_t *rule) {
  lua_getfield(L, -1, "body");
  rule->upload_limit = (uint64_t)lua_tointeger(L, -1);
  lua_pop(L, 1);
  rule->body_limit = 0;
  if (rule->upload_limit > policy->largest_upload) policy->largest_upload = rule->upload_limit;
  policy->largest_body = size_max(policy->largest_body, UPLOAD_ROOM_BYTES);
}

static void add_rule(lua_State *L, policy_t *policy) {
  rule_t *rule = arena_allocate(&policy->arena, sizeof *rule);
  *rule = (rule_t){
      .where = get_text(L, policy, "where"),
      .path = get_text(L, policy, "path"),
      .body_limit = get_count(L, "body"),
      .timeout_ms = (uint32_t)get_count(L, "timeout_ms"),
      .accepts = {get_names(L, policy, "accepts"), get_text(L, policy, "accepts_message")},
      .stream = get_flag(L, "stream"),
      .websocket = get_flag(L, "websocket"),
      .repeatable = get_flag(L, "repeatable"),
      .ask = get_flag(L, "ask"),
      .encoded_slash = get_flag(L, "encoded_slash"),
      .is_plain = get_flag(L, "is_plain"),
      .check = get_hook(L, "check"),
      .after = get_hook(L, "after"),
      .event = get_hook(L, "event"),
      .settle = get_hook(L, "settle"),
      .is_repeatable = get_hook(L, "is_repeatable"),
      .finally = get_hook(L, "finally"),
      .rate = get_rate(L, policy),
      .span = get_span(L, policy, "span"),
  };
  if (get_flag(L, "upload")) make_upload(L, policy, rule);
  policy->largest_body = size_max(policy->largest_body, rule->body_limit);
  if (rule->timeout_ms > policy->longest_timeout_ms) policy->longest_timeout_ms = rule->timeout_ms;
  routes_t **routes = get_flag(L, "deny") ? &policy->denies : &policy->allows;
  EACH_ITEM (L, "routes", i) add_route(L, policy, rule, routes);
}

/* NULL if there is none. */
static char *const *get_command(lua_State *L, policy_t *policy) {
  size_t count = get_count(L, "command");
  if (!count) return NULL;
  char **words = arena_zeroed(&policy->arena, (count + 1) * sizeof *words);
  EACH_ITEM (L, "command", i)
    words[i] = (char *)arena_copy(&policy->arena, bind_check_slice(L, -1)).data;
  return words;
}

static void add_own_value(lua_State *L, policy_t *policy, bool with_secrets) {
  secret_use_t use = {.name = get_text(L, policy, "name"),
                      .in_query = get_flag(L, "in_query"),
                      .user = get_text(L, policy, "user"),
                      .variable = get_text(L, policy, "env").data,
                      .file = get_text(L, policy, "file").data,
                      .command = get_command(L, policy),
                      .refresh_ms = get_count(L, "refresh")};
  bool is_secret = use.variable || use.file || use.command;
  if (is_secret && !with_secrets) return;
  use.text = get_text(L, policy, is_secret ? "prefix" : "value");
  const char *problem = secret_store_add(policy->secrets, use);
  if (problem) luaL_error(L, "%s: %s", get_text(L, policy, "where").data, problem);
  if (is_secret)
    headers_set(&policy->secret_headers, &policy->arena,
                use.in_query ? arena_format(&policy->arena, "?%s", use.name.data) : use.name,
                use.text);
}

static void read_upstream(lua_State *L, policy_t *policy, bool with_secrets) {
  policy->upstream.server = (endpoint_t){.tls = get_flag(L, "tls"),
                                         .host = get_text(L, policy, "host"),
                                         .port = (int)get_count(L, "port"),
                                         .origin = get_text(L, policy, "origin")};
  policy->upstream.base_path = get_text(L, policy, "base_path");
  EACH_ITEM (L, "headers", i) add_own_value(L, policy, with_secrets);
  EACH_ITEM (L, "query", i) add_own_value(L, policy, with_secrets);
  policy->upstream.query_names = get_names(L, policy, "query_names");
}

static void read_outcomes(lua_State *L, policy_t *policy) {
  for (int i = 0; i < OUTCOMES; i++) {
    lua_getfield(L, -1, outcome_names[i]);
    policy->outcomes[i] =
        (outcome_rule_t){(int)get_count(L, "status"), (unsigned)get_count(L, "retries"),
                         (uint32_t)get_count(L, "retry_after_ms")};
    lua_pop(L, 1);
  }
  EACH_ITEM (L, "upstream_statuses", i)
    policy->hides_write[(size_t)lua_tointeger(L, -1) % COUNT_OF(policy->hides_write)] = true;
}

void snapshot_build(lua_State *L, policy_t *policy, bool with_secrets) {
  luaL_checkstack(L, 16, NULL);
  policy->name = get_text(L, policy, "name");
  policy->rate = get_rate(L, policy);
  policy->request_headers = get_header_list(L, policy, "request_headers");
  policy->response_headers = get_header_list(L, policy, "response_headers");
  policy->own_headers = get_names(L, policy, "own_headers");
  policy->reply_limit = policy->largest_body = get_count(L, "body");
  policy->longest_timeout_ms = (uint32_t)get_count(L, "timeout_ms");
  policy->ask_ms = (uint32_t)get_count(L, "ask_ms");
  policy->request_span = get_span(L, policy, "request_span");
  policy->failure_span = get_span(L, policy, "failure_span");
  read_outcomes(L, policy);
  EACH_ITEM (L, "rules", i) add_rule(L, policy);
  if (lua_getfield(L, -1, "upstream") == LUA_TTABLE) read_upstream(L, policy, with_secrets);
  lua_pop(L, 1);
  secret_store_seal(policy->secrets);
  /* Room for a hook to copy a body a few times, and to read all of it as JSON. */
  script_of(L)->memory_limit = POLICY_MEMORY_BYTES + HOOK_MEMORY_BODIES * policy->largest_body;
}
