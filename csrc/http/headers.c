#include "http/headers.h"

static bool is_token_byte(char c) {
  char lower = ascii_lower(c);
  if ((lower >= 'a' && lower <= 'z') || c == '-' || (c >= '0' && c <= '9')) return true;
  return c && strchr("!#$%&'*+.^_`|~", c);
}

bool header_name_is_valid(slice_t name) {
  for (size_t i = 0; i < name.size; i++)
    if (!is_token_byte(name.data[i])) return false;
  return name.size > 0;
}

bool header_value_is_valid(slice_t value) {
  for (size_t i = 0; i < value.size; i++) {
    unsigned char byte = (unsigned char)value.data[i];
    if ((byte < ' ' && byte != '\t') || byte == 0x7f) return false;
  }
  return true;
}

bool header_is_hop_by_hop(slice_t name) {
  static const slice_t names[] = {
      SLICE_INIT("host"),
      SLICE_INIT("connection"),
      SLICE_INIT("content-length"),
      SLICE_INIT("transfer-encoding"),
      SLICE_INIT("keep-alive"),
      SLICE_INIT("expect"),
      SLICE_INIT("te"),
      SLICE_INIT("trailer"),
      SLICE_INIT("upgrade"),
      SLICE_INIT("http2-settings"),
      SLICE_INIT("proxy-connection"),
      SLICE_INIT("proxy-authenticate"),
      SLICE_INIT("proxy-authorization"),
  };
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (slice_equal(name, names[i])) return true;
  return false;
}

bool header_carries_token(slice_t name) {
  return slice_equal(name, SLICE("authorization")) || slice_equal(name, SLICE("x-api-key"));
}

static header_t *append(headers_t *headers, arena_t *arena, slice_t name, slice_t value) {
  headers->items = arena_grow(arena, headers->items, headers->count, sizeof(header_t));
  headers->items[headers->count] = (header_t){name, value};
  return &headers->items[headers->count++];
}

header_t *headers_add(headers_t *headers, arena_t *arena, slice_t name, slice_t value) {
  value = slice_trim(value);
  if (!header_name_is_valid(name) || !header_value_is_valid(value)) return NULL;
  char *copy = arena_allocate(arena, name.size + value.size);
  for (size_t i = 0; i < name.size; i++) copy[i] = ascii_lower(name.data[i]);
  if (value.size) memcpy(copy + name.size, value.data, value.size);
  return append(headers, arena, (slice_t){copy, name.size},
                (slice_t){copy + name.size, value.size});
}

static bool differs(const void *unwanted, slice_t name) {
  return !slice_equal(name, *(const slice_t *)unwanted);
}

void headers_set(headers_t *headers, arena_t *arena, slice_t name, slice_t value) {
  headers_filter(headers, differs, &name);
  append(headers, arena, name, value);
}

const slice_t *headers_find(const headers_t *headers, slice_t name) {
  for (size_t i = 0; i < headers->count; i++)
    if (slice_equal(headers->items[i].name, name)) return &headers->items[i].value;
  return NULL;
}

void headers_filter(headers_t *headers, bool (*keeps)(const void *context, slice_t name),
                    const void *context) {
  size_t kept = 0;
  for (size_t i = 0; i < headers->count; i++)
    if (keeps(context, headers->items[i].name)) headers->items[kept++] = headers->items[i];
  headers->count = kept;
}

slice_t headers_media_type(const headers_t *headers) {
  const slice_t *found = headers_find(headers, SLICE("content-type"));
  slice_t value = found ? *found : SLICE("");
  return slice_trim(slice_cut(&value, ';'));
}
