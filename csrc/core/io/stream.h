/* A socket, pipe or terminal. No event is raised from inside one of these calls, or after
 * stream_close. Errors are libuv's. */
#pragma once

#include "core/base/body.h"
#include "core/io/delivery.h"
#include "core/io/layer.h"

typedef struct {
  void (*on_data)(void *owner, slice_t bytes); /* valid during the call only */
  void (*on_end)(void *owner, int error);      /* of input; UV_EOF if clean */
  void (*on_flushed)(void *owner, int error);  /* every pending write is done, or one failed */
} stream_events_t;

typedef struct {
  union {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
  } uv;
  loop_t *loop;
  const stream_events_t *events;
  void *owner;
  layer_t *layer;       /* NULL on a plain stream */
  delivery_t *delivery; /* NULL unless the peer reports what it delivers */
  size_t read_size;     /* the most that one on_data brings; the owner may change it */
  unsigned pending_writes;
  int blocking_fd; /* to be made blocking again on close, or -1 */
  bool reading, ended, write_met_reset;
} stream_t;

enum { STREAM_WRITTEN = 0, STREAM_PENDING = 1 };

/* Not yet connected or accepted. */
stream_t *stream_new_tcp(loop_t *loop);

/* Takes over `fd`, on success. Descriptors 0 to 2 are never closed. */
int stream_open(loop_t *loop, int fd, stream_t **stream);

/* Makes a pipe, with `stream` at one end. Returns the other end, or an error. */
int stream_open_pipe(loop_t *loop, bool for_writing, stream_t **stream);

/* Takes over `layer`, through which all passes from now on. `early` has been read for it already.
 */
void stream_add_layer(stream_t *stream, layer_t *layer, slice_t early);

/* Before any byte has passed: the peer sends the marks of delivery.h. */
void stream_expect_deliveries(stream_t *stream);

/* On such a stream, counts as one more pending write until all so far has been delivered, and gives
 * true. Reading must go on meanwhile. */
bool stream_await_delivery(stream_t *stream);

void stream_own(stream_t *stream, const stream_events_t *events, void *owner);
void stream_set_reading(stream_t *stream, bool reading);

/* Writes `head` and then `body`, which may be NULL. What cannot go at once is kept (the body by
 * reference), and on_flushed follows. Returns STREAM_WRITTEN, STREAM_PENDING or an error. */
int stream_write(stream_t *stream, slice_t head, body_t *body);

/* The same for three texts, so that the caller need not copy them into one. */
int stream_write_framed(stream_t *stream, slice_t before, slice_t bytes, slice_t after);

static inline size_t stream_unwritten(const stream_t *stream) {
  return uv_stream_get_write_queue_size(&stream->uv.stream);
}

/* Just after a write: whether the peer had closed before it, and so will never read it. A peer on
 * another machine may not have said so yet. */
bool stream_was_written_in_vain(const stream_t *stream);

/* Tells the peer that no more will come. Nothing may be pending. */
void stream_end_output(stream_t *stream);

int stream_fd(const stream_t *stream);

/* Both accept NULL. The second makes a TCP peer see a reset rather than a clean end. */
void stream_close(stream_t *stream);
void stream_abort(stream_t *stream);
