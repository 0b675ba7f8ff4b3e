#include "core/http/target.h"

#include "core/base/bounds.h"
#include "core/base/scan.h"

/* The byte that the escape at `at` stands for, or -1. */
static int escaped_byte(slice_t text, size_t at) {
  if (text.data[at] != '%' || text.size - at < 3) return -1;
  int high = hex_value(text.data[at + 1]), low = hex_value(text.data[at + 2]);
  return high < 0 || low < 0 ? -1 : high << 4 | low;
}

size_t percent_decode(slice_t text, char *out) {
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) {
    int byte = escaped_byte(text, i);
    out[size++] = (char)(byte < 0 ? text.data[i] : byte);
    if (byte >= 0) i += 2;
  }
  return size;
}

static const char *check_characters(slice_t text) {
  size_t plain = scan_while(text, (byte_class_t){'!', '~', {'#'}});
  if (plain == text.size) return NULL;
  return text.data[plain] == '#'
             ? "The target has a \"#\"."
             : "The target has a space, a control byte or a byte outside ASCII.";
}

static const char *check_path_bytes(target_t *target) {
  slice_t path = target->path;
  /* Most paths have none of the four bytes that matter here. */
  size_t first = size_min(scan_while(path, (byte_class_t){0, 0xff, {'?', '%'}}),
                          scan_while(path, (byte_class_t){0, 0xff, {';', '\\'}}));
  for (size_t i = first; i < path.size; i++) {
    int byte = (unsigned char)path.data[i];
    if (byte == '?') return "The path has a \"?\".";
    if (byte == '%') {
      byte = escaped_byte(path, i);
      if (byte < 0) return "The path has a bad percent escape.";
      if (byte < ' ' || byte == 0x7f) return "The path has an encoded control byte.";
      if (byte == '/') target->encoded_slash = true;
      if (byte == '/') target->readings |= READ_ENCODED_SLASH;
      if (byte == ';') target->readings |= READ_ENCODED_SEMICOLON;
      if (byte == '%') target->readings |= READ_TWICE | READ_ENCODED_SLASH | READ_ENCODED_SEMICOLON;
    } else if (byte == ';') {
      target->readings |= READ_SEMICOLON | READ_ENCODED_SEMICOLON | READ_SEMICOLON_AS_QUERY;
    }
    if (byte == '\\') return "The path has a backslash.";
  }
  return NULL;
}

/* Servlet containers drop ";..." from a segment before they resolve dots. */
static bool has_dot_segment(slice_t decoded) {
  while (decoded.size) {
    slice_t part = slice_cut(&decoded, '/');
    if (part.size == 0 || part.data[0] != '.') continue;
    slice_t name = slice_cut(&part, ';');
    if (slice_equal(name, SLICE(".")) || slice_equal(name, SLICE(".."))) return true;
  }
  return false;
}

static void add_segment(target_t *target, arena_t *arena, segment_t segment) {
  target->segments = arena_grow(arena, target->segments, target->count, sizeof segment);
  target->segments[target->count++] = segment;
}

static slice_t decode(slice_t text, arena_t *arena) {
  char *decoded = arena_allocate(arena, text.size);
  return (slice_t){decoded, percent_decode(text, decoded)};
}

static const char *split(target_t *target, arena_t *arena) {
  bool is_plain =
      scan_while(target->path, (byte_class_t){0, 0xff, {'.', '%'}}) == target->path.size;
  for (slice_t rest = slice_skip(target->path, 1); rest.size;) {
    segment_t segment;
    segment.raw = segment.decoded = slice_cut(&rest, '/');
    if (segment.raw.size == 0) return "The path has an empty segment.";
    if (target->count == MAX_PATH_SEGMENTS) return "The path has more than 128 segments.";
    if (!is_plain && memchr(segment.raw.data, '%', segment.raw.size))
      segment.decoded = decode(segment.raw, arena);
    if (!is_plain && has_dot_segment(segment.decoded)) return "The path has a dot segment.";
    add_segment(target, arena, segment);
  }
  target->trailing_slash = target->count && slice_ends_with(target->path, SLICE("/"));
  return NULL;
}

const char *target_parse(target_t *target, arena_t *arena, slice_t path, slice_t query) {
  *target = (target_t){0};
  if (!slice_starts_with(path, SLICE("/"))) return "The path does not start with a slash.";
  if (query.size && query.data[0] != '?') return "The query does not start with \"?\".";
  char *text = arena_allocate(arena, path.size + query.size);
  memcpy(text, path.data, path.size);
  if (query.size) memcpy(text + path.size, query.data, query.size);
  target->text = (slice_t){text, path.size + query.size};
  target->path = slice_take(target->text, path.size);
  target->query = slice_skip(target->text, path.size);
  const char *flaw = check_characters(target->text);
  if (!flaw) flaw = check_path_bytes(target);
  return flaw ? flaw : split(target, arena);
}

static slice_t before_semicolon(slice_t text) { return slice_cut(&text, ';'); }

static bool read_segment(slice_t raw, unsigned reading, arena_t *arena, target_t *view) {
  slice_t rest = decode(reading & READ_SEMICOLON ? before_semicolon(raw) : raw, arena);
  if (reading & READ_TWICE) rest = decode(rest, arena);
  if (!rest.size || has_dot_segment(rest) || memchr(rest.data, '\\', rest.size) ||
      memchr(rest.data, '\0', rest.size))
    return false;
  while (rest.size) {
    slice_t name = slice_cut(&rest, reading & READ_ENCODED_SLASH ? '/' : '\0');
    if (!name.size) continue;
    if (reading & READ_ENCODED_SEMICOLON) name = before_semicolon(name);
    if (!name.size) return false;
    add_segment(view, arena, (segment_t){.decoded = name});
  }
  return true;
}

bool target_read(const target_t *target, unsigned reading, arena_t *arena, target_t *view) {
  *view = (target_t){0};
  for (size_t i = 0; i < target->count; i++) {
    slice_t raw = target->segments[i].raw;
    bool is_last = reading & READ_SEMICOLON_AS_QUERY && memchr(raw.data, ';', raw.size);
    if (!read_segment(is_last ? before_semicolon(raw) : raw, reading, arena, view)) return false;
    if (is_last) break;
  }
  return true;
}
