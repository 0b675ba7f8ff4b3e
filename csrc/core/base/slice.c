#include "core/base/slice.h"

int slice_compare_folded(slice_t a, slice_t b) {
  if (a.size != b.size) return a.size < b.size ? -1 : 1;
  for (size_t i = 0; i < a.size; i++) {
    if (a.data[i] == b.data[i]) continue;
    int order = ascii_lower(a.data[i]) - ascii_lower(b.data[i]);
    if (order) return order;
  }
  return 0;
}

ptrdiff_t slice_find(slice_t slice, slice_t needle) {
  if (slice.size == 0) return -1;
  const char *found = memmem(slice.data, slice.size, needle.data, needle.size);
  return found ? found - slice.data : -1;
}

slice_t slice_cut(slice_t *rest, char separator) {
  const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
  slice_t first = found ? slice_take(*rest, (size_t)(found - rest->data)) : *rest;
  *rest = slice_skip(*rest, first.size + 1);
  return first;
}

int64_t slice_to_count(slice_t digits) {
  if (digits.size == 0 || digits.size > 18) return -1;
  int64_t count = 0;
  for (size_t i = 0; i < digits.size; i++) {
    if (digits.data[i] < '0' || digits.data[i] > '9') return -1;
    count = count * 10 + (digits.data[i] - '0');
  }
  return count;
}

slice_t count_write(char room[COUNT_DIGITS], uint64_t count) {
  size_t first = COUNT_DIGITS;
  do room[--first] = (char)('0' + count % 10);
  while (count /= 10);
  return (slice_t){room + first, COUNT_DIGITS - first};
}

int hex_value(int digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  if (digit >= 'a' && digit <= 'f') return digit - 'a' + 10;
  if (digit >= 'A' && digit <= 'F') return digit - 'A' + 10;
  return -1;
}

bool hex_read(slice_t digits, uint64_t *value) {
  *value = 0;
  for (size_t i = 0; i < digits.size; i++) {
    int digit = hex_value(digits.data[i]);
    if (digit < 0) return false;
    *value = *value << 4 | (uint64_t)digit;
  }
  return digits.size == 16;
}
