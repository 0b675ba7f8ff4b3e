/* The host's end of the channel. Everything on it is hostile. */
#include "core/base/bounds.h"
#include "core/base/memory.h"
#include "core/relay/front.h"
#include "core/relay/websocket.h"
#include "transport/h2/greeting.h"
#include "transport/h2/h2.h"
#include "transport/h2/session.h"

#define MAX_REPLY_HEADERS (MAX_HEADERS + 16)

typedef struct {
  session_t session;
  greeting_t greeting;
  alarm_t greeting_alarm; /* set until the gateway is ready */
  char *nonce;
  list_t calls;
} server_t;

/* One stream. */
typedef struct {
  list_t link;
  server_t *server;
  inflow_t inflow;
  exchange_t *exchange; /* NULL once the answer has gone out */
  int64_t declared;     /* Content-Length */
  uint64_t received;
  size_t answered;   /* bytes of a held answer */
  uint64_t deadline; /* for taking all of it, or 0 */
  alarm_t stall_alarm;
  bool is_heard; /* the gateway has the answer, as exchange_release means it */
} call_t;

static call_t *call_of(nghttp2_session *nghttp2, int32_t id) {
  return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static void release_exchange(call_t *call) {
  if (call->exchange) (call->is_heard ? exchange_release : exchange_abandon)(call->exchange);
  call->exchange = NULL;
}

static void free_call(call_t *call) {
  release_exchange(call);
  alarm_cancel(call->server->session.relay->loop, &call->stall_alarm);
  list_remove(&call->link);
  free(call);
}

static void on_stalled(alarm_t *alarm) {
  call_t *call = CONTAINER_OF(alarm, call_t, stall_alarm);
  session_t *session = &call->server->session;
  if (liveness_postpone(session->relay->link, session->relay->loop, alarm, WRITE_STALL_MS)) return;
  nghttp2_submit_rst_stream(session->nghttp2, NGHTTP2_FLAG_NONE, call->inflow.id, NGHTTP2_CANCEL);
  release_exchange(call);
  session_schedule_send(session);
}

static void expect_progress(call_t *call) {
  loop_t *loop = call->server->session.relay->loop;
  /* Reading a byte now and then must not keep a reply's share of the budget for ever. */
  if (!call->deadline || loop_now(loop) < call->deadline)
    alarm_set(loop, &call->stall_alarm, WRITE_STALL_MS);
}

/* Requests */

static size_t window_for(const call_t *call) {
  const exchange_t *exchange = call->exchange;
  size_t held = exchange->request.body ? exchange->request.body->claim.held : 0;
  if (exchange->rule->upload_limit) return size_min(held, UPLOAD_BUFFER_BYTES);
  /* A body that may yet outgrow its claim keeps a small window, so little is in flight then. */
  return call->declared == LENGTH_UNKNOWN && held < exchange->rule->body_limit ? 0 : held;
}

static void apply_flow(call_t *call, size_t size, flow_t flow) {
  session_apply_flow(&call->server->session, &call->inflow, size, flow,
                     flow == FLOW_GO ? window_for(call) : 0);
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *session) {
  if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  server_t *server = session;
  call_t *call = NEW(call_t);
  *call =
      (call_t){.server = server, .inflow.id = frame->hd.stream_id, .stall_alarm.ring = on_stalled};
  call->exchange = exchange_new(server->session.relay, call);
  list_append(&server->calls, &call->link);
  nghttp2_session_set_stream_user_data(nghttp2, call->inflow.id, call);
  expect_progress(call);
  return 0;
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
                     size_t value_size, uint8_t flags, void *session) {
  (void)flags, (void)session;
  call_t *call = call_of(nghttp2, frame->hd.stream_id);
  if (!call || !call->exchange || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
  request_t *request = &call->exchange->request;
  slice_t name = {(const char *)name_bytes, name_size},
          value = {(const char *)value_bytes, value_size};
  if (slice_equal(name, SLICE(":method")))
    request_set_method(request, value);
  else if (slice_equal(name, SLICE(":path")))
    request_set_target(request, value);
  else if (!slice_equal(name, SLICE(":scheme")) && !slice_equal(name, SLICE(":authority")))
    request_add_header(request, name, value);
  return 0;
}

static void admit(call_t *call, bool has_body) {
  request_t *request = &call->exchange->request;
  const slice_t *length = headers_find(&request->headers, SLICE("content-length"));
  call->declared = length ? slice_to_count(*length) : has_body ? LENGTH_UNKNOWN : 0;
  if (length && call->declared < 0)
    request_set_flaw(request, refusal_malformed("The Content-Length is not valid."));
  alarm_cancel(call->server->session.relay->loop, &call->stall_alarm);
  if (call->exchange->answer) expect_progress(call);
  /* An offer is whole without a body. Its stream stays open for the frames. */
  bool is_offer = !length && websocket_is_marked(request);
  apply_flow(call, 0, exchange_admit(call->exchange, is_offer ? 0 : call->declared));
  if (is_offer) exchange_dispatch(call->exchange);
}

static void check_length(call_t *call, bool at_end) {
  if (call->declared == LENGTH_UNKNOWN) return;
  if (call->received > (uint64_t)call->declared ||
      (at_end && call->received < (uint64_t)call->declared))
    exchange_refuse(call->exchange,
                    refusal_malformed("The body does not match its Content-Length."));
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *session) {
  (void)flags, (void)session;
  call_t *call = call_of(nghttp2, id);
  if (!call) return nghttp2_session_consume_connection(nghttp2, size);
  call->received += size;
  if (call->exchange) check_length(call, false);
  /* After an early answer the rest is read and dropped: Node takes a reset for a failure. */
  apply_flow(call, size,
             call->exchange ? exchange_append(call->exchange, (slice_t){(const char *)data, size})
                            : FLOW_STOP);
  return 0;
}

static void on_room(exchange_t *exchange) {
  call_t *call = exchange->caller;
  apply_flow(call, 0, FLOW_GO);
  session_schedule_send(&call->server->session);
}

static void on_settings(server_t *server, const nghttp2_settings *settings) {
  relay_t *relay = server->session.relay;
  if (!alarm_is_set(&server->greeting_alarm)) return;
  for (size_t i = 0; i < settings->niv; i++)
    if (settings->iv[i].settings_id == SETTING_GATEWAY_PORT)
      relay->gateway_port = (uint16_t)settings->iv[i].value;
  if (!(settings->hd.flags & NGHTTP2_FLAG_ACK)) return;
  alarm_cancel(relay->loop, &server->greeting_alarm);
  relay_end_is_ready(relay);
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *session) {
  if (!session_count_frame(session, frame)) return NGHTTP2_ERR_CALLBACK_FAILURE;
  if (frame->hd.type == NGHTTP2_SETTINGS) on_settings(session, &frame->settings);
  if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
  call_t *call = call_of(nghttp2, frame->hd.stream_id);
  bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  if (!call || !call->exchange) return 0;
  if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
    admit(call, !ends);
  if (!ends) return 0;
  check_length(call, true);
  exchange_dispatch(call->exchange);
  return 0;
}

/* Answers */

static ssize_t read_stream(call_t *call, uint8_t *out, size_t room, uint32_t *flags) {
  exchange_t *exchange = call->exchange;
  slice_t ready = exchange_stream_peek(exchange);
  size_t size = size_min(ready.size, room);
  if (size) memcpy(out, ready.data, size);
  exchange_stream_consume(exchange, size);
  if (size == ready.size && exchange->stream_end == STREAM_WHOLE) *flags |= NGHTTP2_DATA_FLAG_EOF;
  if (size || exchange->stream_end == STREAM_WHOLE) return (ssize_t)size;
  if (exchange->stream_end == STREAM_CUT) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  alarm_cancel(exchange->relay->loop, &call->stall_alarm);
  return NGHTTP2_ERR_DEFERRED;
}

static ssize_t read_answer(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t room,
                           uint32_t *flags, nghttp2_data_source *source, void *session) {
  (void)source, (void)session;
  call_t *call = call_of(nghttp2, id);
  if (!call || !call->exchange) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  expect_progress(call);
  if (call->exchange->answer->streamed) return read_stream(call, out, room, flags);
  slice_t rest = slice_skip(body_slice(call->exchange->answer->body), call->answered);
  size_t size = size_min(rest.size, room);
  memcpy(out, rest.data, size);
  call->answered += size;
  if (size == rest.size) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return (ssize_t)size;
}

static void on_answer(exchange_t *exchange) {
  call_t *call = exchange->caller;
  session_t *session = &call->server->session;
  const reply_t *answer = exchange->answer;
  bool to_head = exchange->request.is_head;
  int status = answer->status;
  if (status == 101) { /* which HTTP/2 does not have */
    status = 200;
    headers_set(&exchange->reply.headers, &exchange->arena, WEBSOCKET_HEADER, SLICE("1"));
  }
  char digits[COUNT_DIGITS];
  nghttp2_nv headers[MAX_REPLY_HEADERS];
  headers[0] = h2_header(SLICE(":status"), count_write(digits, (uint64_t)status));
  size_t count = h2_add_headers(headers, 1, &exchange->arena, &answer->headers,
                                reply_content_length(answer, to_head));
  bool has_body = answer->streamed || reply_body(answer, to_head);
  nghttp2_submit_response(session->nghttp2, call->inflow.id, headers, count,
                          has_body ? &(nghttp2_data_provider){.read_callback = read_answer} : NULL);
  apply_flow(call, 0, FLOW_STOP);
  if (!answer->streamed) call->deadline = loop_now(exchange->relay->loop) + BODY_DEADLINE_MS;
  expect_progress(call);
  session_schedule_send(session);
}

static void on_stream(exchange_t *exchange) {
  call_t *call = exchange->caller;
  if (!alarm_is_set(&call->stall_alarm)) expect_progress(call);
  nghttp2_session_resume_data(call->server->session.nghttp2, call->inflow.id);
  session_schedule_send(&call->server->session);
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *session) {
  if (frame->hd.type == NGHTTP2_GOAWAY) ((session_t *)session)->sent_goaway = true;
  bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
  call_t *call = call_of(nghttp2, frame->hd.stream_id);
  if (!call || !call->exchange || !is_message) return 0;
  bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  call->is_heard = ends || call->exchange->answer->streamed;
  if (ends) release_exchange(call);
  return 0;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t error, void *session) {
  (void)error, (void)session;
  call_t *call = call_of(nghttp2, id);
  nghttp2_session_set_stream_user_data(nghttp2, id, NULL);
  if (call) free_call(call);
  return 0;
}

/* The session */

static void send_terms(void *front) {
  session_t *session = front;
  if (!session->nghttp2) return;
  terms_t terms = policy_terms(session->relay->policy);
  /* The list size is generous: the request constructor has the real limit, and answers 431. */
  nghttp2_settings_entry settings[6 + OUTCOMES] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, 2 * MAX_HEAD_BYTES},
      {SETTING_TIMEOUT_MS, terms.timeout_ms},
      {SETTING_BODY_LIMIT, terms.body_limit},
      {SETTING_HAS_UPLOADS, terms.has_uploads},
      {SETTING_TAKES_NOTICES, terms.takes_notices},
  };
  for (int i = 0; i < OUTCOMES; i++)
    settings[6 + i] =
        (nghttp2_settings_entry){SETTING_FIRST_STATUS + i, (uint32_t)terms.statuses[i]};
  nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings));
  session_schedule_send(session);
}

static void start(server_t *server) {
  nghttp2_session_callbacks *callbacks = session_new_callbacks();
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
  session_start(&server->session, callbacks, true);
  send_terms(server);
  session_receive(&server->session, buffer_slice(&server->greeting.seen));
}

static void on_early_data(session_t *session, slice_t bytes) {
  server_t *server = (server_t *)session;
  switch (greeting_read(&server->greeting, bytes, slice_of(server->nonce))) {
  case GREETING_INCOMPLETE: return;
  case GREETING_DONE: start(server); break;
  case GREETING_WRONG_NONCE: session_lose(session, "sent a READY line with the wrong nonce"); break;
  case GREETING_TOO_NOISY:
    session_lose(session, "wrote more than 256 KiB before it was ready");
    break;
  }
  buffer_free(&server->greeting.seen);
}

static void on_greeting_overdue(alarm_t *alarm) {
  session_t *session = &CONTAINER_OF(alarm, server_t, greeting_alarm)->session;
  if (!liveness_postpone(session->relay->link, session->relay->loop, alarm, H2_GREETING_MS))
    session_lose(session, "was not ready within 10 s");
}

static void on_lost(session_t *session) {
  server_t *server = (server_t *)session;
  alarm_cancel(session->relay->loop, &server->greeting_alarm);
  LIST_EACH (link, &server->calls) free_call(CONTAINER_OF(link, call_t, link));
}

static bool is_busy(const void *front) {
  const session_t *session = front;
  return !session->lost && session->output->pending_writes;
}

static void close_server(void *front) {
  server_t *server = front;
  session_say_goodbye(&server->session, NGHTTP2_NO_ERROR);
  session_close(&server->session);
  buffer_free(&server->greeting.seen);
  free(server->nonce);
  free(server);
}

void h2_server_attach(relay_t *relay, int input, int output, const char *nonce) {
  static const session_events_t events = {.on_early_data = on_early_data, .on_lost = on_lost};
  static const front_type_t type = {.on_answer = on_answer,
                                    .on_stream = on_stream,
                                    .on_room = on_room,
                                    .has_gateway = true,
                                    .on_policy = send_terms,
                                    .is_busy = is_busy,
                                    .close = close_server};
  server_t *server = NEW(server_t);
  server->session = (session_t){.events = &events, .peer = "gateway"};
  server->nonce = memory_copy(slice_of(nonce));
  server->greeting_alarm.ring = on_greeting_overdue;
  list_init(&server->calls);
  relay->front_type = &type;
  relay->front = server;
  relay->starting++;
  alarm_set(relay->loop, &server->greeting_alarm, relay->link ? LINK_IDLE_MS : H2_GREETING_MS);
  session_open(&server->session, relay, input, output);
}
