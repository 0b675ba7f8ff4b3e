#include "core/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/memory.h"

void buffer_fit(buffer_t *buffer, size_t capacity) {
  buffer->data = memory_resize(buffer->data, capacity);
  buffer->capacity = capacity;
}

void buffer_grow(buffer_t *buffer, size_t more) {
  buffer_fit(buffer, size_max(buffer->size + more, size_max(2 * buffer->capacity, 128)));
}

void buffer_append_count(buffer_t *buffer, uint64_t count) {
  char room[COUNT_DIGITS];
  buffer_append(buffer, count_write(room, count));
}

void buffer_format(buffer_t *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  va_start(arguments, format);
  vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, arguments);
  va_end(arguments);
  buffer->size += size;
}

void buffer_drop_front(buffer_t *buffer, size_t size) {
  buffer->size -= size;
  if (size && buffer->size) memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_move_front(buffer_t *to, buffer_t *from, size_t size) {
  slice_t all = buffer_slice(from);
  if (to->size) {
    buffer_append(to, slice_take(all, size));
    buffer_drop_front(from, size);
    return;
  }
  buffer_t empty = *to;
  *to = (buffer_t){from->data, size, from->capacity};
  *from = empty;
  buffer_append(from, slice_skip(all, size));
}

void buffer_free(buffer_t *buffer) {
  free(buffer->data);
  *buffer = (buffer_t){0};
}

void buffer_append_utf8(buffer_t *out, uint32_t code_point) {
  static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
  size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
  char *bytes = buffer_reserve(out, size);
  for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
    bytes[i] = (char)(0x80 | (code_point & 0x3f));
  bytes[0] = (char)(lead[size] | code_point);
  out->size += size;
}
