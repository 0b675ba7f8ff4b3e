#include "core/policy/header_filter.h"

#include "core/http/credentials.h"

typedef struct {
  const header_list_t *listed;
  const names_t *own; /* names that the policy sets, or drops */
} list_filter_t;

static bool is_among(const names_t *names, slice_t name) {
  return slice_is_among(name, names->items, names->count);
}

/* Servers take these for the request's own method, path or sender. */
static bool overrides_request(slice_t name) {
  static const char *const starts[] = {"x-http-method", "x-method-",    "x-original-",
                                       "x-rewrite-",    "x-forwarded-", "x-real-ip"};
  for (size_t i = 0; i < COUNT_OF(starts); i++)
    if (slice_starts_with(name, slice_of(starts[i]))) return true;
  return false;
}

/* Some servers read any punctuation as a hyphen, so x-api_key would be x-api-key to them. */
static bool is_plainly_spelt(slice_t name) {
  for (size_t i = 0; i < name.size; i++)
    if (!strchr("abcdefghijklmnopqrstuvwxyz0123456789-", name.data[i])) return false;
  return true;
}

static bool may_match_prefix(const list_filter_t *filter, slice_t name) {
  return is_plainly_spelt(name) && !header_is_hop_by_hop(name) && !header_names_credential(name) &&
         !overrides_request(name) && !is_among(filter->own, name) &&
         !slice_starts_with(name, SLICE("bridge-")) &&
         !slice_equal(name, SLICE("content-encoding"));
}

static bool is_listed(const void *context, slice_t name) {
  const list_filter_t *filter = context;
  if (is_among(&filter->listed->whole, name)) return true;
  const names_t *prefixes = &filter->listed->prefixes;
  for (size_t i = 0; i < prefixes->count; i++)
    if (slice_starts_with(name, prefixes->items[i])) return may_match_prefix(filter, name);
  return false;
}

static void filter(const policy_t *policy, const header_list_t *listed, headers_t *headers) {
  headers_filter(headers, is_listed, &(list_filter_t){listed, &policy->own_headers});
}

void header_filter_request(const policy_t *policy, headers_t *headers) {
  filter(policy, &policy->request_headers, headers);
}

void header_filter_reply(const policy_t *policy, headers_t *headers) {
  headers_remove_connection_options(headers);
  filter(policy, &policy->response_headers, headers);
}
