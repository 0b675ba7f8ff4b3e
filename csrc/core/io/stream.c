#include "core/io/stream.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/base/memory.h"

#define LAYER_PIECE_BYTES 16384
#define JOINED_BYTES 4096
#define PARTS 3 /* of one write; any may be empty */

typedef struct {
  uv_write_t request;
  body_t *body;
  char copy[]; /* of what is not in the body */
} pending_write_t;

static stream_t *new_stream(loop_t *loop) {
  stream_t *stream = NEW(stream_t);
  stream->loop = loop;
  stream->read_size = LOOP_READ_BYTES;
  stream->blocking_fd = -1;
  return stream;
}

stream_t *stream_new_tcp(loop_t *loop) {
  stream_t *stream = new_stream(loop);
  uv_tcp_init(&loop->uv, &stream->uv.tcp);
  uv_tcp_nodelay(&stream->uv.tcp, 1);
  return stream;
}

int stream_open(loop_t *loop, int fd, stream_t **result) {
  /* libuv would abort later on a descriptor that epoll refuses. */
  uv_handle_type type = uv_guess_handle(fd);
  if (type != UV_NAMED_PIPE && type != UV_TCP && type != UV_TTY) return UV_ENOTSOCK;
  bool blocking = !(fcntl(fd, F_GETFL) & O_NONBLOCK);
  stream_t *stream = new_stream(loop);
  uv_pipe_init(&loop->uv, &stream->uv.pipe, 0);
  int error = uv_pipe_open(&stream->uv.pipe, fd);
  if (error) {
    stream_close(stream);
    return error;
  }
  if (blocking && fd <= 2) stream->blocking_fd = fd;
  *result = stream;
  return 0;
}

int stream_open_pipe(loop_t *loop, bool for_writing, stream_t **stream) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return -errno;
  int error = stream_open(loop, ends[for_writing], stream);
  if (!error) return ends[!for_writing];
  close(ends[0]);
  close(ends[1]);
  return error;
}

void stream_own(stream_t *stream, const stream_events_t *events, void *owner) {
  stream->events = events;
  stream->owner = owner;
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
  (void)suggested;
  stream_t *stream = (stream_t *)handle;
  *buffer = uv_buf_init(stream->loop->read_buffer, (unsigned)stream->read_size);
}

/* A reset looks like a clean end if a write took its error first, and libuv calls any hang-up that
 * follows a short read clean, without asking. */
static bool was_reset(const stream_t *stream) {
  int error = 0;
  getsockopt(stream_fd(stream), SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  return error == ECONNRESET || stream->write_met_reset;
}

bool stream_was_written_in_vain(const stream_t *stream) {
  int error = 0;
  getsockopt(stream_fd(stream), SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  return error == EPIPE;
}

static int write_to_socket(stream_t *stream, slice_t parts[PARTS], body_t *body);

static void end_input(stream_t *stream, int error) {
  stream_set_reading(stream, false);
  stream->ended = true;
  stream->events->on_end(stream->owner, error);
}

/* Writes `out`, which it takes over, and then what else the layer has for the socket. */
static int flush_layer(stream_t *stream, buffer_t *out) {
  stream->layer->type->take_output(stream->layer, out);
  body_t *bytes = out->size ? body_wrap(out) : NULL;
  int result = bytes || stream->pending_writes ? STREAM_PENDING : STREAM_WRITTEN;
  if (bytes)
    result = write_to_socket(stream, (slice_t[PARTS]){[PARTS - 1] = body_slice(bytes)}, bytes);
  body_release(bytes);
  return result;
}

static void read_layer(task_t *task) {
  layer_t *layer = CONTAINER_OF(task, layer_t, read_task);
  stream_t *stream = layer->stream;
  while (stream->events && stream->reading) {
    char *bytes = stream->loop->read_buffer;
    ssize_t size = layer->type->read(layer, bytes, stream->read_size);
    flush_layer(stream, &(buffer_t){0}); /* a failed write shows on this side too */
    if (size > 0)
      stream->events->on_data(stream->owner, (slice_t){bytes, (size_t)size});
    else if (size < 0 || layer->socket_end)
      end_input(stream, size < 0 ? (int)size : layer->socket_end);
    else
      return;
  }
}

void stream_expect_deliveries(stream_t *stream) { stream->delivery = NEW(delivery_t); }

bool stream_await_delivery(stream_t *stream) {
  delivery_t *delivery = stream->delivery;
  if (!delivery || delivery->delivered >= delivery->written) return false;
  stream->pending_writes += !delivery->awaited;
  delivery->awaited = delivery->written;
  return true;
}

static void check_delivery(stream_t *stream) {
  delivery_t *delivery = stream->delivery;
  if (!delivery->awaited || delivery->delivered < delivery->awaited) return;
  delivery->awaited = 0;
  if (--stream->pending_writes == 0) stream->events->on_flushed(stream->owner, 0);
}

static void on_read(uv_stream_t *handle, ssize_t size, const uv_buf_t *buffer) {
  stream_t *stream = (stream_t *)handle;
  layer_t *layer = stream->layer;
  slice_t bytes = {buffer->base, size > 0 ? (size_t)size : 0};
  int end = size >= 0 ? 0 : size == UV_EOF && was_reset(stream) ? UV_ECONNRESET : (int)size;
  if (stream->delivery) {
    bytes.size = delivery_read(stream->delivery, buffer->base, bytes.size);
    check_delivery(stream); /* first, because the caller may have read its answer and left */
    if (!stream->events) return;
  }
  if (layer) {
    layer->type->put_input(layer, bytes);
    layer->socket_end = end;
    read_layer(&layer->read_task);
  } else if (bytes.size) {
    stream->events->on_data(stream->owner, bytes);
  } else if (end) {
    end_input(stream, end);
  }
}

void stream_set_reading(stream_t *stream, bool reading) {
  if (stream->reading == reading || stream->ended) return;
  stream->reading = reading;
  layer_t *layer = stream->layer;
  if (reading && layer) task_schedule(stream->loop, &layer->read_task);
  if (reading && !(layer && layer->socket_end))
    uv_read_start(&stream->uv.stream, lend_buffer, on_read);
  else
    uv_read_stop(&stream->uv.stream);
}

void stream_add_layer(stream_t *stream, layer_t *layer, slice_t early) {
  stream->layer = layer;
  layer->stream = stream;
  layer->read_task.run = read_layer;
  layer->type->put_input(layer, early);
  task_schedule(stream->loop, &layer->read_task);
}

static void on_written(uv_write_t *request, int error) {
  stream_t *stream = (stream_t *)request->handle;
  pending_write_t *write = CONTAINER_OF(request, pending_write_t, request);
  body_release(write->body);
  free(write);
  stream->write_met_reset |= error == UV_ECONNRESET;
  if ((--stream->pending_writes == 0 || error) && stream->events)
    stream->events->on_flushed(stream->owner, error);
}

static uv_buf_t as_buffer(slice_t bytes) {
  return (uv_buf_t){.base = (char *)bytes.data, .len = bytes.size};
}

static size_t size_of(const slice_t parts[PARTS]) {
  size_t size = 0;
  for (int i = 0; i < PARTS; i++) size += parts[i].size;
  return size;
}

static slice_t join(char *joined, const slice_t *parts, int count) {
  size_t size = 0;
  for (int i = 0; i < count; size += parts[i++].size)
    if (parts[i].size) memcpy(joined + size, parts[i].data, parts[i].size);
  return (slice_t){joined, size};
}

/* Returns how much was written, or an error. One plain send skips the kernel's layers for files
 * and vectors, which cost more than joining a small message does. */
static int try_write(stream_t *stream, const slice_t parts[PARTS]) {
  if (stream->uv.handle.type == UV_TCP && size_of(parts) <= JOINED_BYTES) {
    char joined[JOINED_BYTES];
    ssize_t sent = send(stream_fd(stream), joined, join(joined, parts, PARTS).size, MSG_NOSIGNAL);
    return sent < 0 ? -errno : (int)sent;
  }
  uv_buf_t buffers[PARTS];
  unsigned count = 0;
  for (int i = 0; i < PARTS; i++)
    if (parts[i].size) buffers[count++] = as_buffer(parts[i]);
  return uv_try_write(&stream->uv.stream, buffers, count);
}

static int write_later(stream_t *stream, const slice_t parts[PARTS], body_t *body) {
  slice_t kept = body ? parts[PARTS - 1] : SLICE("");
  pending_write_t *write = memory_resize(NULL, sizeof *write + size_of(parts) - kept.size);
  uv_buf_t buffers[] = {as_buffer(join(write->copy, parts, body ? PARTS - 1 : PARTS)),
                        as_buffer(kept)};
  int error = uv_write(&write->request, &stream->uv.stream, buffers, kept.size ? 2 : 1, on_written);
  if (error) {
    free(write);
    return error;
  }
  write->body = body_retain(body);
  stream->pending_writes++;
  return STREAM_PENDING;
}

/* A `body` holds the last part. */
static int write_to_socket(stream_t *stream, slice_t parts[PARTS], body_t *body) {
  size_t size = size_of(parts);
  if (stream->delivery) stream->delivery->written += size;
  if (stream->pending_writes) return write_later(stream, parts, body);
  int result = size ? try_write(stream, parts) : 0;
  stream->write_met_reset |= result == UV_ECONNRESET;
  if (result < 0 && result != UV_EAGAIN) return result;
  size_t written = result < 0 ? 0 : (size_t)result;
  if (written == size) return STREAM_WRITTEN;
  for (int i = 0; i < PARTS; i++) {
    size_t gone = size_min(written, parts[i].size);
    parts[i] = slice_skip(parts[i], gone);
    written -= gone;
  }
  return write_later(stream, parts, body);
}

/* In pieces, so that the layer keeps no second copy of a large body. */
static bool write_to_layer(layer_t *layer, slice_t bytes, buffer_t *out) {
  for (; bytes.size; bytes = slice_skip(bytes, size_min(bytes.size, LAYER_PIECE_BYTES))) {
    if (!layer->type->write(layer, slice_take(bytes, LAYER_PIECE_BYTES))) return false;
    layer->type->take_output(layer, out);
  }
  return true;
}

static int write_parts(stream_t *stream, slice_t parts[PARTS], body_t *body) {
  layer_t *layer = stream->layer;
  if (!layer) return write_to_socket(stream, parts, body);
  buffer_t out = {0};
  bool is_taken = true;
  if (size_of(parts) <= JOINED_BYTES) { /* under TLS, one record for all */
    char joined[JOINED_BYTES];
    is_taken = write_to_layer(layer, join(joined, parts, PARTS), &out);
  } else {
    for (int i = 0; i < PARTS && is_taken; i++) is_taken = write_to_layer(layer, parts[i], &out);
  }
  if (is_taken) return flush_layer(stream, &out);
  buffer_free(&out);
  return UV_EPROTO;
}

int stream_write(stream_t *stream, slice_t head, body_t *body) {
  return write_parts(stream, (slice_t[PARTS]){head, [PARTS - 1] = body_slice(body)}, body);
}

int stream_write_framed(stream_t *stream, slice_t before, slice_t bytes, slice_t after) {
  return write_parts(stream, (slice_t[PARTS]){before, bytes, after}, NULL);
}

static void end_layer(stream_t *stream) {
  if (!stream->layer || stream->pending_writes) return;
  stream->layer->type->write_end(stream->layer);
  flush_layer(stream, &(buffer_t){0});
}

void stream_end_output(stream_t *stream) {
  end_layer(stream);
  shutdown(stream_fd(stream), SHUT_WR);
}

int stream_fd(const stream_t *stream) {
  int fd = -1;
  uv_fileno(&stream->uv.handle, &fd);
  return fd;
}

static void free_stream(uv_handle_t *handle) {
  stream_t *stream = (stream_t *)handle;
  if (stream->layer) stream->layer->type->free(stream->layer);
  free(stream->delivery);
  free(stream);
}

static void close_handle(stream_t *stream) {
  stream->events = NULL;
  if (stream->layer) task_cancel(&stream->layer->read_task);
  /* Other processes share the flags of an inherited descriptor. */
  int fd = stream->blocking_fd;
  if (fd >= 0) fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
  uv_close(&stream->uv.handle, free_stream);
}

void stream_close(stream_t *stream) {
  if (!stream) return;
  end_layer(stream);
  close_handle(stream);
}

void stream_abort(stream_t *stream) {
  if (!stream) return;
  struct linger at_once = {.l_onoff = 1};
  setsockopt(stream_fd(stream), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close_handle(stream);
}
