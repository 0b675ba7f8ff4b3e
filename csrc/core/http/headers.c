#include "core/http/headers.h"

#include "core/base/scan.h"

/* Each byte that a name may hold, in lower case, and zero for any other. */
// clang-format off
static const char name_bytes[256] =
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    "\0!\0#$%&'\0\0*+\0-.\0" "0123456789\0\0\0\0\0\0"
    "\0abcdefghijklmnopqrstuvwxyz\0\0\0^_"
    "`abcdefghijklmnopqrstuvwxyz\0|\0~";
// clang-format on

bool header_name_is_valid(slice_t name) {
  for (size_t i = 0; i < name.size; i++)
    if (!name_bytes[(unsigned char)name.data[i]]) return false;
  return name.size > 0;
}

bool header_value_is_valid(slice_t value) {
  for (;;) {
    size_t plain = scan_while(value, (byte_class_t){' ', 0xff, {0x7f}});
    if (plain == value.size) return true;
    if (value.data[plain] != '\t') return false;
    value = slice_skip(value, plain + 1);
  }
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
  return slice_is_among(name, names, COUNT_OF(names));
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
  if (!name.size || !header_value_is_valid(value)) return NULL;
  char *copy = arena_allocate(arena, name.size + value.size);
  for (size_t i = 0; i < name.size; i++) {
    char byte = copy[i] = name_bytes[(unsigned char)name.data[i]];
    if (!byte) return NULL;
  }
  if (value.size) memcpy(copy + name.size, value.data, value.size);
  return append(headers, arena, (slice_t){copy, name.size},
                (slice_t){copy + name.size, value.size});
}

static bool differs(const void *unwanted, slice_t name) {
  return !slice_equal(name, *(const slice_t *)unwanted);
}

void headers_remove(headers_t *headers, slice_t name) { headers_filter(headers, differs, &name); }

void headers_set(headers_t *headers, arena_t *arena, slice_t name, slice_t value) {
  headers_remove(headers, name);
  append(headers, arena, name, value);
}

/* Nearly every Connection header says only "keep-alive", which names nothing that could cross. */
static bool has_options(const header_t *header) {
  return slice_equal(header->name, SLICE("connection")) &&
         !slice_equal(header->value, SLICE("keep-alive"));
}

bool headers_has_connection_option(const headers_t *headers, slice_t name) {
  for (size_t i = 0; i < headers->count; i++) {
    if (!has_options(&headers->items[i])) continue;
    for (slice_t rest = headers->items[i].value; rest.size;)
      if (slice_equal_folded(slice_trim(slice_cut(&rest, ',')), name)) return true;
  }
  return false;
}

void headers_remove_connection_options(headers_t *headers) {
  size_t first = 0;
  while (first < headers->count && !has_options(&headers->items[first])) first++;
  if (first == headers->count) return;
  for (size_t i = headers->count; i-- > 0;) {
    header_t *header = &headers->items[i];
    if (header_is_hop_by_hop(header->name) || header_carries_token(header->name) ||
        !headers_has_connection_option(headers, header->name))
      continue;
    memmove(header, header + 1, (--headers->count - i) * sizeof *header);
  }
}

slice_t headers_media_type(const headers_t *headers) {
  const slice_t *found = headers_find(headers, SLICE("content-type"));
  slice_t value = found ? *found : SLICE("");
  return slice_trim(slice_cut(&value, ';'));
}

static bool is_end_to_end(const void *unused, slice_t name) {
  (void)unused;
  return !header_is_hop_by_hop(name) && !header_carries_token(name);
}

void headers_keep_end_to_end(headers_t *headers) { headers_filter(headers, is_end_to_end, NULL); }
