/* A policy as the relay sees it: an immutable snapshot. Each exchange holds a reference, so a
 * reload never changes a request that is under way. */
#pragma once

#include "core/http/endpoint.h"
#include "core/http/reply.h"
#include "core/http/request.h"
#include "core/policy/hook.h"
#include "core/policy/routes.h"
#include "core/policy/secret_store.h"
#include "core/policy/state.h"

typedef struct {
  slice_t *items;
  size_t count;
} names_t;

/* The headers that may cross. */
typedef struct {
  names_t whole;
  names_t prefixes; /* without their "*" */
} header_list_t;

typedef struct {
  names_t types; /* lower case, with at most one "*" each; none: anything */
  slice_t message;
} accepts_t;

typedef struct {
  slice_t text; /* with {method} and {route} */
  hook_t hook;
} span_name_t;

typedef struct {
  size_t count;
  uint64_t window_ms;
  uint32_t methods; /* of its rule, noted on first use; with the pattern they name its history */
} rate_t;

typedef struct rule {
  slice_t where; /* file:line */
  slice_t path;  /* the pattern as written */
  size_t body_limit;
  uint64_t upload_limit; /* of a request that need not be held whole; 0 if it must be */
  uint32_t timeout_ms;
  accepts_t accepts;
  bool stream, websocket, encoded_slash;
  bool repeatable; /* sending its writes again does no harm */
  bool ask;        /* each request needs a person's approval */
  bool is_plain;   /* it has no option but `encoded_slash` and `span` */
  hook_t check, after, event, settle, finally;
  hook_t is_repeatable; /* says so of one write, in place of `repeatable` */
  rate_t *rate;
  span_name_t span;
} rule_t;

typedef enum { OUTCOME_NOT_SENT, OUTCOME_READ_FAILED, OUTCOME_INDETERMINATE, OUTCOMES } outcome_t;
extern const char *const outcome_names[OUTCOMES];

typedef struct {
  int status;
  unsigned retries;
  uint32_t retry_after_ms;
} outcome_rule_t;

typedef struct {
  endpoint_t server;
  slice_t base_path;   /* no trailing slash */
  names_t query_names; /* of the parameters that the policy sets or drops itself */
} upstream_address_t;

/* What a gateway must know of its host's policy. */
typedef struct {
  uint32_t timeout_ms, body_limit;
  int statuses[OUTCOMES];
  uint32_t has_uploads;   /* the host takes long bodies as they come; never told over the queue */
  uint32_t takes_notices; /* and tickets; a host of the first release does not */
} terms_t;

typedef struct policy {
  unsigned references;
  arena_t arena;
  slice_t name;
  upstream_address_t upstream;
  rate_t *rate; /* of all its rules together */
  routes_t *allows, *denies;
  const route_t *only_route; /* in place of those, in a policy made from terms */
  header_list_t request_headers, response_headers;
  names_t own_headers;      /* that it sets or drops itself */
  headers_t secret_headers; /* each with its secret's prefix; "?name" is a parameter */
  size_t reply_limit;       /* unless the rule's body limit is larger */
  size_t largest_body;      /* of any rule, either way */
  uint64_t largest_upload;  /* 0 if no rule has uploads */
  uint32_t longest_timeout_ms;
  uint32_t ask_ms; /* how long a request waits for a person; 0 if the policy never asks */
  outcome_rule_t outcomes[OUTCOMES];
  bool hides_write[600]; /* statuses of a proxy that lost the API's answer */
  span_name_t request_span, failure_span;
  secret_store_t *secrets; /* this and `state` are the parts that change */
  state_t *state;          /* the run's */
  const policy_hooks_t *hooks;
  void *source;
} policy_t;

policy_t *policy_new(void);
policy_t *policy_retain(policy_t *policy);
void policy_release(policy_t *policy);

/* The largest body that is held where uploads cannot stream, as on the queue. */
size_t policy_largest_held(const policy_t *policy);

terms_t policy_terms(const policy_t *policy);

/* NULL if the terms make no sense. */
policy_t *policy_from_terms(const terms_t *terms);
