#include "net/upstream/upstream.h"

#include "core/base/memory.h"
#include "core/http/writer.h"
#include "core/relay/back.h"
#include "core/relay/step.h"
#include "net/upstream/client.h"
#include "net/upstream/frames.h"

/* What is read ahead of the budget stays small, so that many replies can wait for room. */
#define SMALL_READ_BYTES (4 * KIB)
#define STREAM_READ_BYTES (STREAM_BUFFER_BYTES / 2)

static void acquire_client(exchange_t *exchange, client_use_t use);

static void write_upload(exchange_t *exchange) {
  client_t *client = exchange->back_state;
  while (client_awaits_more(client)) {
    slice_t bytes = exchange_upload_peek(exchange), text = bytes;
    bool is_last = exchange_upload_ends_after(exchange, bytes.size);
    if (!bytes.size && !is_last) return;
    if (!bytes.size && exchange_is_upgraded(exchange)) { /* the agent has closed */
      client_release(client);
      exchange_reply_end(exchange);
      return;
    }
    is_last = is_last && !exchange_is_upgraded(exchange);
    if (exchange->request.length == LENGTH_UNKNOWN) {
      buffer_t *chunk = loop_scratch(exchange->relay->loop);
      slice_t after = http_frame_chunk(chunk, bytes.size, is_last);
      buffer_append(chunk, bytes);
      buffer_append(chunk, after);
      text = buffer_slice(chunk);
    }
    bool is_written = client_write(client, text, NULL, !is_last);
    exchange_upload_consume(exchange, bytes.size);
    if (is_written && is_last) exchange_request_written(exchange);
  }
}

static void on_written(void *owner) {
  exchange_t *exchange = owner;
  if (client_awaits_more(exchange->back_state))
    write_upload(exchange);
  else
    exchange_request_written(exchange);
}

/* Some servers do not read a body where the method gives it no meaning. They would take it for the
 * start of the next request, and so run the agent's own route with that request's credential. */
static bool has_unusual_body(const request_t *request) {
  return body_slice(request->body).size &&
         (!request->is_write || slice_equal(request->method, SLICE("DELETE")));
}

static void send_request(void *owner) {
  exchange_t *exchange = owner;
  client_t *client = exchange->back_state;
  const upstream_address_t *address = &exchange->policy->upstream;
  exchange_commit(exchange);
  buffer_t *head = loop_scratch(exchange->relay->loop);
  if (exchange->request.is_websocket) {
    headers_set(&exchange->request.headers, &exchange->arena, SLICE("connection"),
                SLICE("Upgrade"));
    headers_set(&exchange->request.headers, &exchange->arena, SLICE("upgrade"), SLICE("websocket"));
  } else if (has_unusual_body(&exchange->request)) {
    headers_set(&exchange->request.headers, &exchange->arena, SLICE("connection"), SLICE("close"));
    client_forbid_reuse(client);
  }
  request_t request = exchange->request;
  if (exchange->upstream_target.size) request.target.text = exchange->upstream_target;
  http_write_request_head(head, &request, address->base_path, exchange->upstream_lines);
  bool streamed = exchange->request.streamed;
  if (client_send(client, buffer_slice(head), streamed ? NULL : exchange->request.body, streamed))
    on_written(exchange);
  if (request.is_websocket) client_allow_upgrade(client);
}

static void on_failure(void *owner, client_failure_t failure, slice_t why) {
  static const struct {
    const char *code, *text;
  } faults[] = {
      [CLIENT_UNREACHABLE] = {"unreachable", "Cannot reach the API at"},
      [CLIENT_STALE] = {"reply_lost", "Lost the reply of the API at"},
      [CLIENT_REPLY_LOST] = {"reply_lost", "Lost the reply of the API at"},
      [CLIENT_BAD_REPLY] = {"bad_reply", "Cannot read the reply of the API at"},
  };
  exchange_t *exchange = owner;
  if (failure == CLIENT_STALE && !exchange->request.is_write && !exchange->uploaded) {
    /* The server closed an idle connection just as a read went out on it. */
    exchange_uncommit(exchange);
    acquire_client(exchange, CLIENT_FRESH);
    return;
  }
  if (failure == CLIENT_UNREACHABLE) exchange_uncommit(exchange);
  slice_t message = arena_format(&exchange->arena, "%s %s: %.*s.", faults[failure].text,
                                 exchange->policy->upstream.server.origin.data, SLICE_ARGS(why));
  exchange_fail(exchange, (fault_t){FAULT_BROKEN, faults[failure].code, message.data});
}

/* Large reads make a download cheaper, but a stalled stream holds a few of them. */
static size_t stream_read_size(const relay_t *relay) {
  return relay->exchange_count <= MAX_WIDE_STREAMS ? LOOP_WIDE_READ_BYTES : STREAM_READ_BYTES;
}

static void apply_flow(client_t *client, const exchange_t *exchange, flow_t flow) {
  if (flow == FLOW_STOP) {
    client_release(client);
    return;
  }
  const reply_t *reply = &exchange->reply;
  size_t room = reply->streamed
                    ? stream_read_size(exchange->relay)
                    : size_min(size_max(body_room(reply->body), SMALL_READ_BYTES), LOOP_READ_BYTES);
  client_set_read_size(client, flow == FLOW_PAUSE ? 0 : room);
}

static void on_head(void *owner, const http_head_t *head) {
  exchange_t *exchange = owner;
  client_t *client = exchange->back_state;
  /* Nor do they all read the body of a request that they refuse or redirect. */
  if (head->status >= 300 && exchange->request_bytes) client_forbid_reuse(client);
  if (http_head_to_reply(head, &exchange->reply, &exchange->arena)) {
    apply_flow(client, exchange, exchange_reply_head(exchange));
    return;
  }
  client_release(client);
  on_failure(exchange, CLIENT_BAD_REPLY, SLICE("a header is not valid"));
}

static void on_body(void *owner, slice_t bytes) {
  exchange_t *exchange = owner;
  client_t *client = exchange->back_state;
  apply_flow(client, exchange, exchange_reply_data(exchange, bytes));
}

static void on_done(void *exchange) { exchange_reply_end(exchange); }

static void acquire_client(exchange_t *exchange, client_use_t use) {
  static const client_events_t events = {send_request, on_written, on_head,
                                         on_body,      on_done,    on_failure};
  exchange->back_state = client_acquire(exchange->relay->back, &exchange->policy->upstream.server,
                                        use, &events, exchange);
  if (client_is_open(exchange->back_state)) send_request(exchange);
}

static void send_exchange(void *pool, exchange_t *exchange) {
  if (!client_pool_has_room(pool)) {
    exchange_fail(exchange, (fault_t){FAULT_BUSY, "too_many_connections",
                                      "Bridge has too many open connections. Retry later."});
    return;
  }
  acquire_client(exchange, exchange->request.is_write ? CLIENT_FOR_WRITE : CLIENT_FOR_READ);
}

static void cancel(exchange_t *exchange) { client_release(exchange->back_state); }

static void resume(exchange_t *exchange) { apply_flow(exchange->back_state, exchange, FLOW_GO); }

typedef struct {
  filter_t filter;
  frames_t *frames;
} frame_filter_t;

static step_result_t mask_frames(exchange_t *exchange, filter_t *filter, buffer_t *out, bool last) {
  frames_t *frames = ((frame_filter_t *)filter)->frames;
  if (!frames_pass(frames, secret_store_mask(exchange->policy->secrets), buffer_slice(&filter->in),
                   out))
    return step_fail(exchange, (fault_t){FAULT_FINAL, "bad_reply",
                                         "The API sent a WebSocket frame that is not valid."});
  filter->in.size = 0;
  if (last && exchange->relay->state != RELAY_SERVING) frames_say_goodbye(frames, out);
  return STEP_NEXT;
}

static filter_t *new_frame_filter(void) {
  frames_t *frames = frames_new();
  if (!frames) return NULL;
  frame_filter_t *filter = NEW(frame_filter_t);
  *filter = (frame_filter_t){.filter.pass = mask_frames, .frames = frames};
  return &filter->filter;
}

static void free_frame_filter(filter_t *filter) {
  frames_free(((frame_filter_t *)filter)->frames);
  free(filter);
}

static void close_pool(void *pool) {
  client_pool_close(pool);
  free(pool);
}

void upstream_attach(relay_t *relay) {
  static const back_type_t type = {.send = send_exchange,
                                   .cancel = cancel,
                                   .resume = resume,
                                   .on_upload = write_upload,
                                   .new_frame_filter = new_frame_filter,
                                   .free_frame_filter = free_frame_filter,
                                   .close = close_pool};
  relay->back_type = &type;
  relay->back = NEW(client_pool_t);
  client_pool_init(relay->back, relay->loop);
}
