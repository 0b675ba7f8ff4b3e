#include "transport/h2/session.h"

#include <stdio.h>
#include <unistd.h>

#include "core/base/bounds.h"
#include "core/base/memory.h"

#define SEND_BATCH_BYTES (128 * KIB)

static void shut_down(session_t *session) {
  session->lost = true;
  task_cancel(&session->send_task);
  pinger_stop(&session->pinger);
  nghttp2_session_del(session->nghttp2);
  session->nghttp2 = NULL;
  session->events->on_lost(session);
}

static void close_output(session_t *session) {
  stream_close(session->output);
  session->output = NULL;
}

/* The input stays open: its end tells a gateway that it may go. */
static void lose(session_t *session, const char *reason) {
  char text[200];
  snprintf(text, sizeof text, "the %s %s", session->peer, reason);
  relay_lose_transport(session->relay, text);
  shut_down(session);
}

void session_lose(session_t *session, const char *reason) {
  if (session->lost) return;
  lose(session, reason);
  close_output(session);
}

void session_say_goodbye(session_t *session, uint32_t error) {
  if (!session->nghttp2) return;
  nghttp2_session_terminate_session(session->nghttp2, error);
  const uint8_t *frame;
  for (ssize_t size; (size = nghttp2_session_mem_send(session->nghttp2, &frame)) > 0;)
    stream_write(session->output, (slice_t){(const char *)frame, (size_t)size}, NULL);
}

void session_close(session_t *session) {
  if (!session->lost) shut_down(session);
  close_output(session);
  stream_close(session->input);
}

static void lose_to_closing(session_t *session) {
  if (!session->relay->failure && !session->lost) session->relay->peer_closed_first = true;
  session_lose(session, "closed the channel");
}

static void lose_to_error(session_t *session, ssize_t error) {
  char text[150];
  snprintf(text, sizeof text, "broke the HTTP/2 protocol or its limits: %s",
           nghttp2_strerror((int)error));
  session_lose(session, text);
}

static void send_frames(task_t *task) {
  session_t *session = CONTAINER_OF(task, session_t, send_task);
  if (session->events->before_send) session->events->before_send(session);
  while (session->nghttp2 && session->output && !session->output->pending_writes) {
    buffer_t *out = loop_scratch(session->relay->loop);
    const uint8_t *frame;
    ssize_t size = 0;
    while (out->size < SEND_BATCH_BYTES &&
           (size = nghttp2_session_mem_send(session->nghttp2, &frame)) > 0)
      buffer_append(out, (slice_t){(const char *)frame, (size_t)size});
    if (size < 0)
      lose_to_error(session, size);
    else if (stream_write(session->output, buffer_slice(out), NULL) < 0)
      lose_to_closing(session);
    else if (session->sent_goaway)
      session_lose(session, "broke the HTTP/2 protocol or its limits");
    else if (!nghttp2_session_want_read(session->nghttp2) &&
             !nghttp2_session_want_write(session->nghttp2))
      session_lose(session, "ended the HTTP/2 session, or broke its protocol");
    if (size == 0) break;
  }
  relay_note_progress(session->relay);
}

void session_schedule_send(session_t *session) {
  if (session->nghttp2) task_schedule(session->relay->loop, &session->send_task);
}

void session_receive(session_t *session, slice_t bytes) {
  ssize_t result =
      nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)bytes.data, bytes.size);
  if (result < 0)
    lose_to_error(session, result);
  else if (session->was_given_up)
    session_lose(session, "ended the channel because this process was frozen or cut off for 20 s");
  else if (nghttp2_session_get_outbound_queue_size(session->nghttp2) > H2_MAX_UNSENT_FRAMES)
    session_lose(session, "keeps sending without reading");
  session_schedule_send(session);
}

static void on_data(void *owner, slice_t bytes) {
  session_t *session = owner;
  pinger_note_input(&session->pinger);
  if (session->nghttp2)
    session_receive(session, bytes);
  else if (!session->lost)
    session->events->on_early_data(session, bytes);
}

static void on_end(void *owner, int error) {
  (void)error;
  session_t *session = owner;
  session->relay->peer_left = true;
  loop_wake(session->relay->loop);
  lose_to_closing(session);
}

static void on_flushed(void *owner, int error) {
  session_t *session = owner;
  session->stuck_pings = 0;
  if (error)
    lose_to_closing(session);
  else
    session_schedule_send(session);
}

static bool is_stuck(session_t *session) {
  size_t unwritten = stream_unwritten(session->output);
  if (!unwritten || unwritten != session->unwritten) session->stuck_pings = 0;
  session->unwritten = unwritten;
  return session->stuck_pings++ == MAX_SILENT_PINGS;
}

static void on_ping_due(pinger_t *pinger, unsigned unanswered) {
  session_t *session = CONTAINER_OF(pinger, session_t, pinger);
  bool is_silent = unanswered == MAX_SILENT_PINGS;
  if (is_silent || is_stuck(session)) {
    /* The output stays open, so that a frozen peer finds this when it wakes. */
    session_say_goodbye(session, ERROR_PEER_FROZEN);
    lose(session, is_silent ? "has been silent for 20 s" : "has read nothing for 20 s");
    return;
  }
  session->pings = 0;
  nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_NONE, NULL);
  session_schedule_send(session);
}

bool session_count_frame(session_t *session, const nghttp2_frame *frame) {
  if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code == ERROR_PEER_FROZEN)
    session->was_given_up = true;
  bool wants_ack = (frame->hd.type == NGHTTP2_PING || frame->hd.type == NGHTTP2_SETTINGS) &&
                   !(frame->hd.flags & NGHTTP2_FLAG_ACK);
  return !wants_ack || ++session->pings <= H2_MAX_PINGS;
}

static stream_t *open_end(session_t *session, int fd) {
  static const stream_events_t events = {on_data, on_end, on_flushed};
  stream_t *stream = NULL;
  if (stream_open(session->relay->loop, fd, &stream) == 0)
    stream_own(stream, &events, session);
  else if (fd > STDERR_FILENO)
    close(fd);
  return stream;
}

void session_open(session_t *session, relay_t *relay, int input, int output) {
  session->relay = relay;
  session->send_task.run = send_frames;
  session->input = open_end(session, input);
  session->output = open_end(session, output);
  if (session->input) stream_set_reading(session->input, true);
  if (session->input && session->output) return;
  relay->peer_left = true;
  session_lose(session, "is not on a pipe, a socket or a terminal");
}

nghttp2_session_callbacks *session_new_callbacks(void) {
  nghttp2_session_callbacks *callbacks;
  if (nghttp2_session_callbacks_new(&callbacks)) memory_exhausted();
  return callbacks;
}

void session_start(session_t *session, nghttp2_session_callbacks *callbacks, bool is_server) {
  nghttp2_option *options;
  if (nghttp2_option_new(&options)) memory_exhausted();
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  /* Requests are checked by the request constructor, which answers 400 rather than a reset. */
  nghttp2_option_set_no_http_messaging(options, is_server);
  nghttp2_option_set_stream_reset_rate_limit(options, H2_RESET_BURST, H2_RESETS_PER_SECOND);
  nghttp2_option_set_max_continuations(options, H2_MAX_CONTINUATIONS);
  if ((is_server ? nghttp2_session_server_new2
                 : nghttp2_session_client_new2)(&session->nghttp2, callbacks, session, options))
    memory_exhausted();
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  /* Each stream's own window holds back its sender, so that one stream never blocks another. */
  nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0, 1 << 30);
  if (!session->relay->link) pinger_start(&session->pinger, session->relay->loop, on_ping_due);
  session_schedule_send(session);
}

void session_apply_flow(session_t *session, inflow_t *inflow, size_t size, flow_t flow,
                        size_t room) {
  nghttp2_session *nghttp2 = session->nghttp2;
  if (size) nghttp2_session_consume_connection(nghttp2, size);
  inflow->unconsumed += size;
  if (flow == FLOW_PAUSE) return;
  if (inflow->unconsumed) nghttp2_session_consume_stream(nghttp2, inflow->id, inflow->unconsumed);
  inflow->unconsumed = 0;
  if (room <= size_max(inflow->window, NGHTTP2_INITIAL_WINDOW_SIZE)) return;
  inflow->window = room;
  nghttp2_session_set_local_window_size(nghttp2, NGHTTP2_FLAG_NONE, inflow->id, (int32_t)room);
}

size_t h2_add_headers(nghttp2_nv *list, size_t count, arena_t *arena, const headers_t *headers,
                      int64_t length) {
  for (size_t i = 0; i < headers->count; i++)
    list[count++] = h2_header(headers->items[i].name, headers->items[i].value);
  if (length != LENGTH_UNKNOWN)
    list[count++] = h2_header(SLICE("content-length"),
                              count_write(arena_allocate(arena, COUNT_DIGITS), (uint64_t)length));
  return count;
}
