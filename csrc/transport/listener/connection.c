#include "transport/listener/connection.h"

#include "core/base/memory.h"
#include "core/http/writer.h"
#include "core/relay/websocket.h"

/* Bodies are read in large pieces only once they have room in the budget. */
#define SMALL_READ_BYTES (4 * KIB)
#define PROBE_AGAIN_MS 20

static void set_alarm(connection_t *connection, uint64_t after_ms) {
  connection->unwritten = stream_unwritten(connection->stream);
  alarm_set(connection->relay->loop, &connection->alarm, after_ms);
}

static void enter(connection_t *connection, connection_state_t state) {
  static const uint64_t deadlines[CONNECTION_LINGERING + 1] = {
      [CONNECTION_IDLE] = KEEP_ALIVE_MS,
      [CONNECTION_HEAD] = HEAD_DEADLINE_MS,
      [CONNECTION_WRITING] = WRITE_STALL_MS,
      [CONNECTION_LINGERING] = LINGER_MS,
  };
  if (state == CONNECTION_IDLE || connection->state == CONNECTION_IDLE) {
    list_remove(&connection->link);
    list_append(state == CONNECTION_IDLE ? &connection->set->idle : &connection->set->busy,
                &connection->link);
  }
  connection->state = state;
  if (deadlines[state]) /* in the other states the exchange keeps the time */
    set_alarm(connection, deadlines[state]);
  else
    alarm_cancel(connection->relay->loop, &connection->alarm);
}

static void release_exchange(connection_t *connection) {
  if (connection->exchange)
    (connection->is_heard ? exchange_release : exchange_abandon)(connection->exchange);
  connection->exchange = NULL;
  connection->is_heard = false;
}

/* A whole answer, or a stream's head, has been written. For a write it matters enough to ask the
 * kernel whether the caller had gone just before. */
static void note_written(connection_t *connection) {
  const delivery_t *delivery = connection->stream->delivery;
  if (!connection->is_heard && !(delivery && delivery->awaited))
    connection->is_heard =
        !connection->exchange->request.is_write || !stream_was_written_in_vain(connection->stream);
}

/* On another machine only that end can tell, and on_flushed then follows. Gives `result` anew. */
static int await_delivery(connection_t *connection, int result) {
  if (result < 0 || connection->is_heard || !exchange_is_sent_write(connection->exchange) ||
      !stream_await_delivery(connection->stream))
    return result;
  connection->paused = false;
  stream_set_reading(connection->stream, connection->backlog.size < SMALL_READ_BYTES);
  return STREAM_PENDING;
}

void connection_close(connection_t *connection) {
  /* An HTTP/1.0 client would take a clean close for the end of a streamed body. */
  if (connection->is_http10 &&
      (connection->state == CONNECTION_STREAMING || connection->state == CONNECTION_WRITING))
    stream_abort(connection->stream);
  else
    stream_close(connection->stream);
  release_exchange(connection);
  alarm_cancel(connection->relay->loop, &connection->alarm);
  http_parser_free(&connection->parser);
  buffer_free(&connection->backlog);
  list_remove(&connection->link);
  connection->set->count--;
  if (connection->turned_away)
    connection->set->turned_away--;
  else
    connection->relay->loop->accepted--;
  free(connection);
}

static bool wants_input(const connection_t *connection) {
  return connection->state <= CONNECTION_BODY;
}

static void update_reading(connection_t *connection) {
  const body_t *body =
      connection->state == CONNECTION_BODY ? connection->exchange->request.body : NULL;
  size_t room = connection->state == CONNECTION_LINGERING ? LOOP_READ_BYTES : body_room(body);
  if (connection->is_upgraded) room = STREAM_BUFFER_BYTES;
  connection->stream->read_size = size_min(size_max(room, SMALL_READ_BYTES), LOOP_READ_BYTES);
  /* Reading goes on while a request is answered, so that a client that leaves is noticed. */
  stream_set_reading(connection->stream,
                     !connection->paused && connection->backlog.size < SMALL_READ_BYTES);
}

/* Reading a request */

static void apply_flow(connection_t *connection, flow_t flow) {
  connection->paused = flow == FLOW_PAUSE;
  if (flow != FLOW_GO || !connection->owes_continue) return;
  connection->owes_continue = false;
  stream_write(connection->stream, SLICE("HTTP/1.1 100 Continue\r\n\r\n"), NULL);
}

static void on_body(void *owner, slice_t bytes) {
  connection_t *connection = owner;
  connection->owes_continue = false;
  apply_flow(connection, exchange_append(connection->exchange, bytes));
}

static exchange_t *begin_exchange(connection_t *connection) {
  /* The relay's own front is its door's. */
  static const front_type_t intercepted = {.on_answer = connection_on_answer,
                                           .on_stream = connection_on_stream,
                                           .on_room = connection_on_room,
                                           .lacks_tokens = true};
  connection->exchange = exchange_new(connection->relay, connection);
  if (connection->site) connection->exchange->front_type = &intercepted;
  return connection->exchange;
}

static void begin_request(connection_t *connection, const http_head_t *head) {
  const site_api_t *api = connection->site ? site_find_api(connection->site, head->target) : NULL;
  if (api) connection->relay = api->relay;
  exchange_t *exchange = begin_exchange(connection);
  request_t *request = &exchange->request;
  request_set_method(request, head->method);
  if (connection->site)
    site_set_target(connection->site, api, exchange, head);
  else
    request_set_http1_target(request, head->target);
  for (size_t i = 0; i < head->count; i++)
    request_add_header(request, head->headers[i].name, head->headers[i].value);
  const slice_t *expect = head->is_http10 ? NULL : headers_find(&request->headers, SLICE("expect"));
  if (expect && !slice_equal_folded(*expect, SLICE("100-continue")))
    request_set_flaw(request,
                     REFUSAL(417, "malformed_request", "The only expectation is 100-continue."));
  if (!head->is_http10 && !headers_find(&request->headers, SLICE("host")))
    request_set_flaw(request, refusal_malformed("The request has no Host header."));
  request->is_websocket = !head->is_http10 && head->length == 0 && websocket_is_offered(request);
  connection->owes_continue = expect && head->length != 0;
  connection->keep_alive = head->keep_alive;
  connection->is_http10 = head->is_http10;
  enter(connection, CONNECTION_BODY);
  apply_flow(connection, exchange_admit(exchange, head->length));
}

/* The rest of the input cannot be trusted to be a request. */
static exchange_t *begin_last_exchange(connection_t *connection) {
  if (!connection->exchange) begin_exchange(connection);
  connection->keep_alive = false;
  enter(connection, CONNECTION_WAITING);
  return connection->exchange;
}

void connection_turn_away(connection_t *connection) {
  connection->turned_away = true;
  connection->set->turned_away++;
  connection->relay->loop->accepted--;
  exchange_fail_if_unsent(begin_last_exchange(connection), "too_many_connections",
                          "Bridge has too many open connections. Retry later.");
}

static void parse(connection_t *connection, slice_t input) {
  http_head_t head;
  while (wants_input(connection)) {
    http_event_t event = http_parse(&connection->parser, &input, &head);
    if (event == PARSE_MORE) break;
    if (event == PARSE_HEAD) {
      begin_request(connection, &head);
    } else if (event == PARSE_END) {
      connection->paused = false;
      enter(connection, CONNECTION_WAITING);
      exchange_dispatch(connection->exchange);
    } else {
      exchange_refuse(begin_last_exchange(connection), connection->parser.error);
    }
  }
  if (connection->state == CONNECTION_IDLE && http_parser_has_begun(&connection->parser))
    enter(connection, CONNECTION_HEAD);
  if (connection->keep_alive) buffer_append(&connection->backlog, input);
  update_reading(connection);
}

static bool carries_frames(const connection_t *connection) {
  return connection->is_upgraded && connection->state == CONNECTION_STREAMING;
}

static void on_data(void *owner, slice_t bytes) {
  connection_t *connection = owner;
  if (!carries_frames(connection)) {
    parse(connection, bytes);
    return;
  }
  on_body(connection, bytes);
  update_reading(connection);
}

void connection_on_room(exchange_t *exchange) {
  apply_flow(exchange->caller, FLOW_GO);
  update_reading(exchange->caller);
}

/* A client that has closed and one that has only finished writing look the same, until something
 * is sent to them. Every answer starts with the same bytes, so those can go early. */
static bool probe_client(connection_t *connection) {
  slice_t next = slice_take(slice_skip(SLICE("HTTP"), connection->early_bytes++), 1);
  return stream_write(connection->stream, next, NULL) >= 0;
}

static void on_end(void *owner, int error) {
  connection_t *connection = owner;
  if (error == UV_EOF && carries_frames(connection)) {
    exchange_dispatch(connection->exchange); /* its last frames may still be on their way */
    return;
  }
  /* A probe of a far client would take a round trip, in which its retry could arrive. */
  if (connection->stream->delivery) error = UV_ECONNRESET;
  if (error == UV_EOF && connection->state == CONNECTION_WRITING) return;
  if (error == UV_EOF &&
      (connection->state == CONNECTION_HEAD || connection->state == CONNECTION_BODY)) {
    exchange_refuse(begin_last_exchange(connection), refusal_malformed("The request ended early."));
    return;
  }
  bool may_listen = error == UV_EOF && connection->state == CONNECTION_WAITING;
  for (int i = 0; i < 2; i++) may_listen = may_listen && probe_client(connection);
  if (may_listen)
    set_alarm(connection, PROBE_AGAIN_MS);
  else
    connection_close(connection);
}

/* Writing the answer */

static void finish_answer(connection_t *connection) {
  note_written(connection);
  release_exchange(connection);
  connection->state = CONNECTION_WAITING; /* so that a close from here on cuts nothing */
  buffer_t backlog = connection->backlog;
  connection->backlog = (buffer_t){0};
  connection->paused = false;
  if (connection->stream->ended && !(connection->keep_alive && backlog.size)) {
    connection_close(connection);
  } else if (connection->keep_alive) {
    enter(connection, CONNECTION_IDLE);
    parse(connection, buffer_slice(&backlog));
    if (connection->stream->ended && wants_input(connection)) on_end(connection, UV_EOF);
  } else {
    stream_end_output(connection->stream);
    enter(connection, CONNECTION_LINGERING);
    update_reading(connection);
  }
  buffer_free(&backlog);
}

/* `result` is that of the answer's last write. */
static void end_writing(connection_t *connection, int result) {
  result = await_delivery(connection, result);
  if (result < 0) {
    connection_close(connection);
  } else if (result == STREAM_WRITTEN) {
    finish_answer(connection);
  } else {
    if (connection->exchange->answer->streamed) note_written(connection);
    connection->write_deadline = loop_now(connection->relay->loop) + BODY_DEADLINE_MS;
    enter(connection, CONNECTION_WRITING);
  }
}

/* Sends what is in `out`, and then whatever the stream has ready. */
static void pump_stream(connection_t *connection, buffer_t *out) {
  exchange_t *exchange = connection->exchange;
  slice_t ready = exchange_stream_peek(exchange), after = SLICE("");
  bool is_last = exchange->stream_end == STREAM_WHOLE;
  if (!connection->is_http10 && !connection->is_upgraded)
    after = http_frame_chunk(out, ready.size, is_last);
  int result = stream_write_framed(connection->stream, buffer_slice(out), ready, after);
  exchange_stream_consume(exchange, ready.size);
  if (is_last) {
    end_writing(connection, result);
    return;
  }
  result = await_delivery(connection, result);
  if (result >= 0 && (out->size || ready.size)) note_written(connection);
  if (result < 0 || (result == STREAM_WRITTEN && exchange->stream_end == STREAM_CUT))
    connection_close(connection);
  else if (result == STREAM_PENDING)
    set_alarm(connection, WRITE_STALL_MS);
}

void connection_on_stream(exchange_t *exchange) {
  connection_t *connection = exchange->caller;
  if (connection->state == CONNECTION_STREAMING && !connection->stream->pending_writes)
    pump_stream(connection, loop_scratch(connection->relay->loop));
}

static slice_t framing_lines(const connection_t *connection, bool streamed) {
  if (connection->is_upgraded) return SLICE("connection: Upgrade\r\nupgrade: websocket\r\n");
  if (streamed && !connection->is_http10)
    return connection->keep_alive ? SLICE("transfer-encoding: chunked\r\n")
                                  : SLICE("transfer-encoding: chunked\r\nconnection: close\r\n");
  if (!connection->keep_alive) return SLICE("connection: close\r\n");
  return connection->is_http10 ? SLICE("connection: keep-alive\r\n") : SLICE("");
}

/* What the client has sent too early is frames. */
static void begin_frames(connection_t *connection) {
  buffer_t early = connection->backlog;
  connection->backlog = (buffer_t){0};
  if (early.size) on_data(connection, buffer_slice(&early));
  buffer_free(&early);
  if (connection->stream->ended) exchange_dispatch(connection->exchange);
  update_reading(connection);
}

void connection_on_answer(exchange_t *exchange) {
  connection_t *connection = exchange->caller;
  const reply_t *answer = exchange->answer;
  bool to_head = exchange->request.is_head;
  connection->is_upgraded = answer->status == 101;
  if (connection->state == CONNECTION_BODY || connection->relay->state != RELAY_SERVING ||
      connection->is_upgraded || (answer->streamed && connection->is_http10))
    connection->keep_alive = false;
  buffer_t *out = loop_scratch(connection->relay->loop);
  http_write_reply_head(out, answer, to_head, framing_lines(connection, answer->streamed));
  buffer_drop_front(out, connection->early_bytes);
  connection->early_bytes = 0;
  if (!answer->streamed) {
    end_writing(connection,
                stream_write(connection->stream, buffer_slice(out), reply_body(answer, to_head)));
    return;
  }
  enter(connection, CONNECTION_STREAMING);
  if (connection->is_upgraded) begin_frames(connection);
  pump_stream(connection, out);
}

static void on_flushed(void *owner, int error) {
  connection_t *connection = owner;
  if (error) {
    connection_close(connection);
  } else if (connection->state == CONNECTION_WRITING) {
    finish_answer(connection);
  } else if (connection->state == CONNECTION_STREAMING) {
    note_written(connection);
    alarm_cancel(connection->relay->loop, &connection->alarm);
    connection_on_stream(connection->exchange);
  }
}

/* A held answer has a share of the budget, so a trickle of reading cannot keep it for ever. */
static bool may_write_on(const connection_t *connection) {
  return stream_unwritten(connection->stream) < connection->unwritten &&
         (connection->state != CONNECTION_WRITING ||
          loop_now(connection->relay->loop) < connection->write_deadline);
}

static void on_alarm(alarm_t *alarm) {
  connection_t *connection = CONTAINER_OF(alarm, connection_t, alarm);
  if (connection->state == CONNECTION_HEAD)
    exchange_refuse(begin_last_exchange(connection),
                    REFUSAL(408, "slow_request", "The request's head did not arrive in time."));
  else if (may_write_on(connection))
    set_alarm(connection, WRITE_STALL_MS);
  else if (connection->state != CONNECTION_WAITING || !probe_client(connection))
    connection_close(connection);
}

void connection_open(connections_t *set, relay_t *relay, const site_t *site, stream_t *stream) {
  static const stream_events_t events = {on_data, on_end, on_flushed};
  connection_t *connection = NEW(connection_t);
  connection->set = set;
  connection->relay = relay;
  connection->site = site;
  connection->stream = stream;
  connection->alarm.ring = on_alarm;
  http_parser_init(&connection->parser, HTTP_REQUEST, on_body, connection);
  set->count++;
  relay->loop->accepted++;
  stream_own(stream, &events, connection);
  enter(connection, CONNECTION_IDLE);
  update_reading(connection);
}
