/* Drops the reply's headers that may not cross, and overwrites any credential in what is left. */
#include "core/policy/verdict.h"
#include "core/relay/steps/steps.h"

static step_result_t mask_chunk(exchange_t *exchange, filter_t *filter, buffer_t *out, bool last) {
  const mask_t *mask = secret_store_mask(exchange->policy->secrets);
  buffer_t *in = &filter->in;
  size_t ready = in->size;
  if (ready == 0) return STEP_NEXT;
  if (last)
    mask_apply(mask, in->data, in->size);
  else
    ready = mask_stream(mask, in->data, in->size);
  buffer_move_front(out, in, ready);
  return STEP_NEXT;
}

static step_result_t mask_reply(exchange_t *exchange, void **state) {
  (void)state;
  if (exchange_is_upgraded(exchange)) return STEP_NEXT;
  const policy_t *policy = exchange->policy;
  const mask_t *mask = secret_store_mask(policy->secrets);
  reply_t *reply = &exchange->reply;
  verdict_on_reply_headers(policy, &reply->headers);
  if (reply->streamed && mask->count) {
    filter_t *filter = arena_zeroed(&exchange->arena, sizeof *filter);
    filter->pass = mask_chunk;
    step_add_filter(exchange, filter);
  } else if (reply->body) {
    mask_apply(mask, reply->body->bytes.data, reply->body->bytes.size);
  }
  return STEP_NEXT;
}

const step_t step_mask = {.run = mask_reply};
