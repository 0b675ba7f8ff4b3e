/* A slice is a borrowed run of bytes. It is not NUL-terminated, and its owner outlives it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  const char *data;
  size_t size;
} slice_t;

#define SLICE(literal) ((slice_t){"" literal, sizeof(literal) - 1})
#define SLICE_INIT(literal)                                                                        \
  { "" literal, sizeof(literal) - 1 }
/* The two arguments of a "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).size ? (slice).data : ""
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t size_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t size_max(size_t a, size_t b) { return a > b ? a : b; }

static inline char ascii_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c + 32 : c); }

static inline slice_t slice_of(const char *text) { return (slice_t){text, strlen(text)}; }

static inline slice_t slice_take(slice_t slice, size_t size) {
  return (slice_t){slice.data, size_min(size, slice.size)};
}

static inline slice_t slice_skip(slice_t slice, size_t size) {
  size = size_min(size, slice.size);
  return size ? (slice_t){slice.data + size, slice.size - size} : slice;
}

static inline slice_t slice_last(slice_t slice, size_t size) {
  return slice_skip(slice, slice.size - size_min(size, slice.size));
}

static inline bool slice_equal(slice_t a, slice_t b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is_among(slice_t slice, const slice_t *list, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (slice_equal(slice, list[i])) return true;
  return false;
}

static inline bool slice_starts_with(slice_t slice, slice_t prefix) {
  return slice_equal(slice_take(slice, prefix.size), prefix);
}

static inline bool slice_ends_with(slice_t slice, slice_t suffix) {
  return slice_equal(slice_last(slice, suffix.size), suffix);
}

/* These two ignore ASCII case. The order is by length first, for binary search only. */
int slice_compare_folded(slice_t a, slice_t b);
static inline bool slice_equal_folded(slice_t a, slice_t b) {
  return a.size == b.size && slice_compare_folded(a, b) == 0;
}

/* The offset of `needle`, or -1. */
ptrdiff_t slice_find(slice_t slice, slice_t needle);

/* Returns what precedes the first `separator`, and leaves what follows it in `rest`. */
slice_t slice_cut(slice_t *rest, char separator);

static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

/* Drops spaces and tabs from both ends. */
static inline slice_t slice_trim(slice_t slice) {
  while (slice.size && is_blank(slice.data[0])) slice = slice_skip(slice, 1);
  while (slice.size && is_blank(slice.data[slice.size - 1])) slice.size--;
  return slice;
}

/* The value of one to 18 decimal digits, or -1. */
int64_t slice_to_count(slice_t digits);

#define COUNT_DIGITS 20
/* Writes the decimal digits at the end of `room`, and gives them. */
slice_t count_write(char room[COUNT_DIGITS], uint64_t count);

/* The value of a hexadecimal digit, or -1. */
int hex_value(int digit);

/* False unless it is exactly the 16 digits that hex_write writes, in either case. */
bool hex_read(slice_t digits, uint64_t *value);
/* Writes 16 digits, and no NUL. */
static inline void hex_write(char *digits, uint64_t value) {
  for (int i = 15; i >= 0; i--, value >>= 4) digits[i] = "0123456789abcdef"[value & 15];
}
