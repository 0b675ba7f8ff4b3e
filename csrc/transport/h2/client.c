/* The gateway's end of the channel. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/bounds.h"
#include "core/base/file.h"
#include "core/base/memory.h"
#include "core/relay/back.h"
#include "core/relay/lifecycle.h"
#include "core/relay/websocket.h"
#include "transport/h2/greeting.h"
#include "transport/h2/h2.h"
#include "transport/h2/session.h"

/* Paperclip's host ends the session past 100 resets at once or 10 a second. Callers that leave in
 * a crowd must not cost the others their channel, so resets are paced below that. */
#define RESET_BURST 80
#define RESET_INTERVAL_MS 125

#define FIELD_OVERHEAD 32 /* what RFC 9113 adds to each header in the size of a list */

#define FAULT_UNAVAILABLE ((fault_t){FAULT_BUSY, "channel_lost", "bridge_unavailable"})

typedef struct {
  session_t session;
  char *authorization;
  bool has_settings;
  list_t waiting; /* for a free stream: not sent */
  list_t open;
  list_t unwanted; /* to be reset */
  size_t streams;
  unsigned resets_spent;
  alarm_t reset_alarm;
} client_t;

/* One stream. */
typedef struct {
  list_t link;
  client_t *client;
  inflow_t inflow;      /* its id is 0 while waiting */
  exchange_t *exchange; /* NULL once the exchange has moved on */
  bool has_head;
} call_t;

static call_t *call_of(nghttp2_session *nghttp2, int32_t id) {
  return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static void move_call(call_t *call, list_t *list) {
  list_remove(&call->link);
  list_append(list, &call->link);
}

/* Returns the exchange. The stream is reset unless it closes first. */
static exchange_t *let_go(call_t *call) {
  exchange_t *exchange = call->exchange;
  call->exchange = NULL;
  move_call(call, &call->client->unwanted);
  session_schedule_send(&call->client->session);
  return exchange;
}

static void free_call(call_t *call, fault_t fault) {
  if (call->exchange) exchange_fail(call->exchange, fault);
  if (call->inflow.id) call->client->streams--;
  list_remove(&call->link);
  free(call);
}

/* Requests */

static ssize_t read_request(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *session) {
  (void)source, (void)session;
  call_t *call = call_of(nghttp2, id);
  if (!call || !call->exchange) return NGHTTP2_ERR_DEFERRED;
  slice_t bytes = slice_take(exchange_upload_peek(call->exchange), room);
  size_t size = bytes.size;
  bool is_last = exchange_upload_ends_after(call->exchange, size);
  if (size) memcpy(out, bytes.data, size);
  exchange_upload_consume(call->exchange, size);
  if (!is_last) return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
  *flags |= NGHTTP2_DATA_FLAG_EOF;
  exchange_request_written(call->exchange);
  return (ssize_t)size;
}

/* A host resets a stream whose head is too large, which would leave a write in doubt. */
static bool host_takes_head(const client_t *client, const nghttp2_nv *headers, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; i++)
    size += headers[i].namelen + headers[i].valuelen + FIELD_OVERHEAD;
  return size <= nghttp2_session_get_remote_settings(client->session.nghttp2,
                                                     NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE);
}

static void submit(client_t *client, call_t *call) {
  exchange_t *exchange = call->exchange;
  const request_t *request = &exchange->request;
  size_t size = body_slice(request->body).size;
  nghttp2_nv headers[MAX_HEADERS + 6];
  headers[0] = h2_header(SLICE(":method"), request->method);
  headers[1] = h2_header(SLICE(":scheme"), SLICE("http"));
  headers[2] = h2_header(SLICE(":authority"), SLICE("bridge.internal"));
  headers[3] = h2_header(SLICE(":path"), request->target.text);
  headers[4] = h2_header(SLICE("authorization"), slice_of(client->authorization));
  size_t count = h2_add_headers(headers, 5, &exchange->arena, &request->headers,
                                size ? request->length : LENGTH_UNKNOWN);
  if (!host_takes_head(client, headers, count)) {
    free_call(call, (fault_t){FAULT_FINAL, "head_too_large",
                              "The request's headers are larger than the host allows."});
    return;
  }
  int32_t id = nghttp2_submit_request(client->session.nghttp2, NULL, headers, count,
                                      size || request->is_websocket
                                          ? &(nghttp2_data_provider){.read_callback = read_request}
                                          : NULL,
                                      call);
  if (id < 0) {
    free_call(call, FAULT_UNAVAILABLE);
    return;
  }
  exchange_commit(exchange);
  call->inflow.id = id;
  client->streams++;
  move_call(call, &client->open);
}

static void on_reset_alarm(alarm_t *alarm) {
  client_t *client = CONTAINER_OF(alarm, client_t, reset_alarm);
  client->resets_spent--;
  session_schedule_send(&client->session);
}

static void before_send(session_t *session) {
  client_t *client = (client_t *)session;
  while (client->resets_spent < RESET_BURST && !list_is_empty(&client->unwanted)) {
    call_t *call = CONTAINER_OF(client->unwanted.next, call_t, link);
    nghttp2_submit_rst_stream(session->nghttp2, NGHTTP2_FLAG_NONE, call->inflow.id, NGHTTP2_CANCEL);
    move_call(call, &client->open);
    client->resets_spent++;
  }
  if (client->resets_spent && !alarm_is_set(&client->reset_alarm))
    alarm_set(session->relay->loop, &client->reset_alarm, RESET_INTERVAL_MS);
  size_t most = nghttp2_session_get_remote_settings(session->nghttp2,
                                                    NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  while (client->has_settings && client->streams < size_min(most, H2_MAX_STREAMS) &&
         !list_is_empty(&client->waiting))
    submit(client, CONTAINER_OF(list_shift(&client->waiting), call_t, link));
}

/* Replies */

static void apply_flow(call_t *call, size_t size, flow_t flow) {
  const reply_t *reply = flow == FLOW_GO ? &call->exchange->reply : NULL;
  bool has_room = reply && reply->length != LENGTH_UNKNOWN && !reply->streamed;
  if (flow == FLOW_STOP && call->exchange) let_go(call);
  session_apply_flow(&call->client->session, &call->inflow, size, flow,
                     has_room && reply->body ? reply->body->claim.held : 0);
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
                     size_t value_size, uint8_t flags, void *session) {
  (void)flags, (void)session;
  call_t *call = call_of(nghttp2, frame->hd.stream_id);
  if (!call || !call->exchange || call->has_head) return 0;
  exchange_t *exchange = call->exchange;
  slice_t name = {(const char *)name_bytes, name_size},
          value = {(const char *)value_bytes, value_size};
  if (slice_equal(name, SLICE(":status")))
    exchange->reply.status = (int)slice_to_count(slice_take(value, 4));
  else if (exchange->reply.status >= 200 &&
           !reply_add_header(&exchange->reply, &exchange->arena, name, value))
    exchange_fail(let_go(call),
                  (fault_t){FAULT_FINAL, "bad_reply", "The host's reply has a bad head."});
  return 0;
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *session) {
  (void)flags, (void)session;
  call_t *call = call_of(nghttp2, id);
  if (!call) return nghttp2_session_consume_connection(nghttp2, size);
  apply_flow(call, size,
             call->exchange
                 ? exchange_reply_data(call->exchange, (slice_t){(const char *)data, size})
                 : FLOW_STOP);
  return 0;
}

static void on_settings(client_t *client, const nghttp2_settings *settings) {
  terms_t terms = {0};
  for (size_t i = 0; i < settings->niv; i++) {
    int32_t id = settings->iv[i].settings_id;
    uint32_t value = settings->iv[i].value;
    if (id == SETTING_TIMEOUT_MS) terms.timeout_ms = value;
    if (id == SETTING_BODY_LIMIT) terms.body_limit = value;
    if (id == SETTING_HAS_UPLOADS) terms.has_uploads = value;
    if (id == SETTING_TAKES_NOTICES) terms.takes_notices = value;
    if (id >= SETTING_FIRST_STATUS && id < SETTING_FIRST_STATUS + OUTCOMES)
      terms.statuses[id - SETTING_FIRST_STATUS] = (int)size_min(value, INT16_MAX);
  }
  if (terms.timeout_ms) relay_follow_host(client->session.relay, terms);
  client->has_settings = true;
}

static void note_upgrade(exchange_t *exchange) {
  reply_t *reply = &exchange->reply;
  if (!exchange->request.is_websocket || !headers_find(&reply->headers, WEBSOCKET_HEADER)) return;
  headers_remove(&reply->headers, WEBSOCKET_HEADER);
  reply->status = 101;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *session) {
  if (!session_count_frame(session, frame)) return NGHTTP2_ERR_CALLBACK_FAILURE;
  if (frame->hd.type == NGHTTP2_SETTINGS) on_settings(session, &frame->settings);
  if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
  call_t *call = call_of(nghttp2, frame->hd.stream_id);
  if (!call || !call->exchange) return 0;
  if (!call->has_head && call->exchange->reply.status >= 200) {
    call->has_head = true;
    note_upgrade(call->exchange);
    apply_flow(call, 0, exchange_reply_head(call->exchange));
  }
  if (call->exchange && call->has_head && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
    exchange_reply_end(let_go(call));
  return 0;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t error, void *session) {
  call_t *call = call_of(nghttp2, id);
  if (!call) return 0;
  nghttp2_session_set_stream_user_data(nghttp2, id, NULL);
  /* nghttp2 also reports this for a stream above a GOAWAY's last. */
  bool refused = error == NGHTTP2_REFUSED_STREAM && call->exchange && !call->exchange->reply.status;
  if (refused) exchange_uncommit(call->exchange);
  free_call(call, refused ? (fault_t){FAULT_BUSY, "refused_by_host",
                                      "The host refused the request. Retry later."}
                          : (fault_t){FAULT_BROKEN, "reply_lost", "The host's reply was cut off."});
  if (!list_is_empty(&((client_t *)session)->waiting)) session_schedule_send(session);
  return 0;
}

/* The back */

static void send_exchange(void *back, exchange_t *exchange) {
  client_t *client = back;
  if (client->session.lost) {
    exchange_fail(exchange, FAULT_UNAVAILABLE);
    return;
  }
  call_t *call = exchange->back_state = NEW(call_t);
  call->client = client;
  call->exchange = exchange;
  list_append(&client->waiting, &call->link);
  session_schedule_send(&client->session);
}

static void cancel(exchange_t *exchange) {
  call_t *call = exchange->back_state;
  let_go(call);
  if (!call->inflow.id) free_call(call, FAULT_UNAVAILABLE);
}

static void resume(exchange_t *exchange) {
  call_t *call = exchange->back_state;
  apply_flow(call, 0, FLOW_GO);
  session_schedule_send(&call->client->session);
}

static void on_upload(exchange_t *exchange) {
  call_t *call = exchange->back_state;
  if (call->inflow.id) nghttp2_session_resume_data(call->client->session.nghttp2, call->inflow.id);
  session_schedule_send(&call->client->session);
}

static void free_calls(list_t *calls, fault_t fault) {
  LIST_EACH (link, calls) free_call(CONTAINER_OF(link, call_t, link), fault);
}

static void on_lost(session_t *session) {
  client_t *client = (client_t *)session;
  alarm_cancel(session->relay->loop, &client->reset_alarm);
  free_calls(&client->waiting, FAULT_UNAVAILABLE);
  free_calls(&client->unwanted, FAULT_UNAVAILABLE);
  free_calls(&client->open,
             (fault_t){FAULT_FINAL, "channel_lost", "The channel to the host was lost."});
}

static void close_client(void *back) {
  client_t *client = back;
  session_close(&client->session);
  free(client->authorization);
  free(client);
}

static void start(client_t *client, int port) {
  nghttp2_session_callbacks *callbacks = session_new_callbacks();
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
  session_start(&client->session, callbacks, false);
  nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                       {SETTING_GATEWAY_PORT, (uint32_t)port}};
  nghttp2_submit_settings(client->session.nghttp2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings));
}

/* On a terminal stderr is the channel too, and one log line would end the session. */
static void keep_log_out_of(int output) {
  struct stat channel, log;
  if (fstat(output, &channel) || fstat(STDERR_FILENO, &log) || channel.st_dev != log.st_dev ||
      channel.st_ino != log.st_ino)
    return;
  SCOPED_FD nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  dup2(nowhere, STDERR_FILENO);
}

void h2_client_attach(relay_t *relay, int input, int output, const char *nonce, int port) {
  static const session_events_t events = {.before_send = before_send, .on_lost = on_lost};
  static const back_type_t type = {.send = send_exchange,
                                   .cancel = cancel,
                                   .resume = resume,
                                   .on_upload = on_upload,
                                   .timeout_message = HOST_TIMEOUT_MESSAGE,
                                   .close = close_client};
  client_t *client = NEW(client_t);
  client->session = (session_t){.events = &events, .peer = "host"};
  client->reset_alarm.ring = on_reset_alarm;
  list_init(&client->waiting);
  list_init(&client->open);
  list_init(&client->unwanted);
  relay->back_type = &type;
  relay->back = client;

  buffer_t *text = loop_scratch(relay->loop);
  buffer_format(text, "Bearer %s", relay->token);
  client->authorization = memory_copy(buffer_slice(text));
  session_t *session = &client->session;
  session_open(session, relay, input, output);
  if (session->lost) return;
  greeting_write(loop_scratch(relay->loop), slice_of(nonce));
  if (stream_write(session->output, buffer_slice(text), NULL) < 0) {
    session_lose(session, "closed the channel");
    return;
  }
  keep_log_out_of(output);
  start(client, port);
}
