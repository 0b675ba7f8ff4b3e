/* A growing run of bytes. A zeroed buffer is empty. */
#pragma once

#include "core/base/slice.h"

typedef struct {
  char *data;
  size_t size, capacity;
} buffer_t;

/* Sets the capacity to exactly `capacity`, which is at least the size. */
void buffer_fit(buffer_t *buffer, size_t capacity);

/* The slow half of buffer_reserve. */
void buffer_grow(buffer_t *buffer, size_t more);

/* Returns room for `more` bytes at the end. The caller adds what it wrote to `size`. */
static inline char *buffer_reserve(buffer_t *buffer, size_t more) {
  if (!buffer->data || more > buffer->capacity - buffer->size) buffer_grow(buffer, more);
  return buffer->data + buffer->size;
}

static inline void buffer_append(buffer_t *buffer, slice_t bytes) {
  if (bytes.size == 0) return;
  memcpy(buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
  buffer->size += bytes.size;
}

void buffer_append_count(buffer_t *buffer, uint64_t count);
void buffer_append_utf8(buffer_t *out, uint32_t code_point);
void buffer_format(buffer_t *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_drop_front(buffer_t *buffer, size_t size);

/* Moves the first `size` bytes of `from` to the end of `to`. The two may trade their storage. */
void buffer_move_front(buffer_t *to, buffer_t *from, size_t size);

/* Leaves the buffer empty and usable. */
void buffer_free(buffer_t *buffer);

static inline slice_t buffer_slice(const buffer_t *buffer) {
  return (slice_t){buffer->data, buffer->size};
}
