#include "net/upstream/outbound.h"

#include "core/base/bounds.h"
#include "core/base/memory.h"
#include "net/upstream/egress.h"
#include "net/upstream/tls.h"

#define RECORD_BYTES (16 * KIB)
#define ENCRYPT_BYTES (32 * KIB)

struct outbound {
  loop_t *loop;
  const outbound_events_t *events; /* NULL once closed */
  void *owner;
  egress_t *egress;
  stream_t *stream;
  tls_t *tls;
  bool open, writing;
  body_t *body; /* that is being encrypted, piece by piece */
  size_t body_offset;
  alarm_t handshake_alarm;
  task_t free_task;
};

static void free_outbound(task_t *task) {
  outbound_t *outbound = CONTAINER_OF(task, outbound_t, free_task);
  tls_free(outbound->tls);
  free(outbound);
}

void outbound_close(outbound_t *outbound) {
  outbound->events = NULL;
  if (outbound->egress) egress_cancel(outbound->egress);
  stream_close(outbound->stream);
  body_release(outbound->body);
  alarm_cancel(outbound->loop, &outbound->handshake_alarm);
  task_schedule(outbound->loop, &outbound->free_task); /* an event may still be on the stack */
}

static int flush_tls(outbound_t *outbound) {
  buffer_t *out = loop_scratch(outbound->loop);
  tls_take_output(outbound->tls, out);
  return stream_write(outbound->stream, buffer_slice(out), NULL);
}

/* True when the last piece has been written. */
static bool encrypt_body(outbound_t *outbound) {
  for (;;) {
    slice_t piece =
        slice_take(slice_skip(body_slice(outbound->body), outbound->body_offset), ENCRYPT_BYTES);
    outbound->body_offset += piece.size;
    if (tls_write(outbound->tls, piece) != TLS_OK || flush_tls(outbound) != STREAM_WRITTEN)
      return false;
    if (piece.size == ENCRYPT_BYTES) continue;
    body_release(outbound->body);
    outbound->body = NULL;
    return true;
  }
}

bool outbound_write(outbound_t *outbound, slice_t head, body_t *body) {
  if (outbound->tls) {
    outbound->body = body_retain(body);
    outbound->body_offset = 0;
    outbound->writing = tls_write(outbound->tls, head) != TLS_OK || !encrypt_body(outbound);
  } else {
    outbound->writing = stream_write(outbound->stream, head, body) != STREAM_WRITTEN;
  }
  return !outbound->writing;
}

static void on_flushed(void *owner, int error) {
  outbound_t *outbound = owner;
  if (error || !outbound->writing || (outbound->tls && !encrypt_body(outbound))) return;
  outbound->writing = false;
  outbound->events->on_written(outbound->owner);
}

static void announce_open(outbound_t *outbound) {
  outbound->open = true;
  alarm_cancel(outbound->loop, &outbound->handshake_alarm);
  outbound->events->on_open(outbound->owner);
}

static void drive_tls(outbound_t *outbound) {
  tls_result_t result = TLS_OK;
  if (!outbound->open) {
    result = tls_handshake(outbound->tls);
    flush_tls(outbound);
    if (result == TLS_OK) announce_open(outbound);
  }
  while (result == TLS_OK && outbound->events) {
    char record[RECORD_BYTES];
    size_t size;
    result = tls_read(outbound->tls, record, sizeof record, &size);
    if (result == TLS_OK) outbound->events->on_data(outbound->owner, (slice_t){record, size});
  }
  if (!outbound->events || result == TLS_NEEDS_INPUT) return;
  outbound->events->on_end(outbound->owner,
                           result == TLS_CLOSED ? NULL : tls_error_text(outbound->tls));
}

static void on_data(void *owner, slice_t bytes) {
  outbound_t *outbound = owner;
  if (!outbound->tls) {
    outbound->events->on_data(outbound->owner, bytes);
    return;
  }
  tls_put_input(outbound->tls, bytes);
  drive_tls(outbound);
}

static void on_end(void *owner, int error) {
  outbound_t *outbound = owner;
  /* Under TLS anyone on the path can end the TCP stream, so only close_notify counts as clean. */
  const char *eof = outbound->tls ? "the connection was closed" : NULL;
  outbound->events->on_end(outbound->owner, error == UV_EOF ? eof : uv_strerror(error));
}

static void on_handshake_overdue(alarm_t *alarm) {
  outbound_t *outbound = CONTAINER_OF(alarm, outbound_t, handshake_alarm);
  outbound->events->on_end(outbound->owner, outbound->tls ? "the TLS handshake timed out"
                                                          : "OpenSSL could not be set up");
}

static void on_connected(void *owner, stream_t *stream, bool is_forbidden, const char *problem) {
  (void)is_forbidden;
  static const stream_events_t events = {on_data, on_end, on_flushed};
  outbound_t *outbound = owner;
  outbound->egress = NULL;
  if (!stream) {
    outbound->events->on_end(outbound->owner, problem);
    return;
  }
  outbound->stream = stream;
  stream_own(stream, &events, outbound);
  stream_set_reading(stream, true);
  if (!outbound->tls) {
    announce_open(outbound);
    return;
  }
  alarm_set(outbound->loop, &outbound->handshake_alarm, CONNECT_MS);
  drive_tls(outbound);
}

outbound_t *outbound_open(loop_t *loop, const endpoint_t *server, const outbound_events_t *events,
                          void *owner) {
  outbound_t *outbound = NEW(outbound_t);
  *outbound = (outbound_t){.loop = loop,
                           .events = events,
                           .owner = owner,
                           .handshake_alarm.ring = on_handshake_overdue,
                           .free_task.run = free_outbound};
  if (server->tls) outbound->tls = tls_new(server);
  if (server->tls && !outbound->tls)
    alarm_set(loop, &outbound->handshake_alarm, 0);
  else
    outbound->egress = egress_start(loop, server->host.data, server->port, server->tls, NULL,
                                    on_connected, outbound);
  return outbound;
}

void outbound_set_read_size(outbound_t *outbound, size_t size) {
  /* OpenSSL keeps room for the largest input that it has had, for as long as the connection. */
  if (outbound->tls) size = size_min(size, LOOP_READ_BYTES);
  if (size) outbound->stream->read_size = size;
  stream_set_reading(outbound->stream, size > 0);
}

bool outbound_was_refused(const outbound_t *outbound) {
  return outbound->tls && tls_was_refused(outbound->tls);
}

bool outbound_is_quiet(const outbound_t *outbound) {
  char byte;
  return recv(stream_fd(outbound->stream), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
         errno == EAGAIN;
}
