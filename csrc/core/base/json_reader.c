#include "core/base/json_reader.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/bounds.h"
#include "core/base/hash.h"
#include "core/base/json_text.h"
#include "core/base/libc.h"
#include "core/base/token.h"
#include "core/base/utf8.h"

#define END (-1)
#define MAX_KEY_BYTES (2 * MAX_HEAD_BYTES)
#define FEW_KEYS 8

struct json_check {
  size_t open_keys; /* how many the open objects have */
  buffer_t digests; /* of those that are not compared where they stand, outermost first */
  buffer_t key, slots;
};

void json_reader_init(json_reader_t *reader, int fd, size_t limit) {
  memset(reader, 0, offsetof(json_reader_t, piece));
  reader->fd = fd;
  reader->limit = limit;
}

void json_reader_init_text(json_reader_t *reader, slice_t text) {
  json_reader_init(reader, -1, 0);
  reader->rest = text;
}

static bool fail_with(json_reader_t *reader, json_flaw_t flaw) {
  if (!reader->flaw) reader->flaw = flaw;
  return false;
}

bool json_fail(json_reader_t *reader) { return fail_with(reader, JSON_MALFORMED); }

static bool refill(json_reader_t *reader) {
  if (reader->fd < 0) return false;
  ssize_t size = TEMP_FAILURE_RETRY(read(reader->fd, reader->piece, sizeof reader->piece));
  if (size < 0 || (size_t)size > reader->limit) reader->read_error = size < 0 ? -errno : -EFBIG;
  if (size == 0 || reader->read_error) {
    reader->fd = -1;
    return false;
  }
  reader->limit -= (size_t)size;
  /* It has every byte that the file should have, and has asked for more. */
  if (reader->limit == 0 && (size_t)size < sizeof reader->piece) reader->fd = -1;
  reader->rest = (slice_t){reader->piece, (size_t)size};
  return true;
}

static inline int peek(json_reader_t *reader) {
  if (reader->flaw || (!reader->rest.size && !refill(reader))) return END;
  return (unsigned char)reader->rest.data[0];
}

/* Past bytes that are known to be there. */
static inline void advance(json_reader_t *reader, size_t size) {
  reader->rest.data += size;
  reader->rest.size -= size;
}

static inline int next(json_reader_t *reader) {
  int byte = peek(reader);
  if (byte != END) advance(reader, 1);
  return byte;
}

static inline bool take(json_reader_t *reader, int byte) {
  if (peek(reader) != byte) return false;
  advance(reader, 1);
  return true;
}

int json_peek(json_reader_t *reader) {
  int byte;
  while ((byte = peek(reader)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t') next(reader);
  return byte;
}

/* json_peek, with no call where there is no white space. */
static inline int peek_token(json_reader_t *reader) {
  bool is_next = reader->rest.size && (unsigned char)reader->rest.data[0] > ' ' && !reader->flaw;
  return is_next ? (unsigned char)reader->rest.data[0] : json_peek(reader);
}

static inline bool take_token(json_reader_t *reader, int byte) {
  if (peek_token(reader) != byte) return false;
  advance(reader, 1);
  return true;
}

static inline bool expect(json_reader_t *reader, int byte) {
  return take_token(reader, byte) || json_fail(reader);
}

static const char short_escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

/* The UTF-16 unit that follows a backslash, or -1. */
static int32_t read_escape(json_reader_t *reader) {
  int byte = next(reader);
  if (byte != 'u') return byte != END && short_escapes[byte] ? short_escapes[byte] : -1;
  int32_t unit = 0;
  for (int i = 0; i < 4; i++) {
    int digit = hex_value(next(reader));
    if (digit < 0) return -1;
    unit = unit << 4 | digit;
  }
  return unit;
}

static bool is_high_surrogate(uint32_t unit) { return (unit & 0xfc00) == 0xd800; }
static bool is_low_surrogate(uint32_t unit) { return (unit & 0xfc00) == 0xdc00; }

/* Whether `unit` may follow `previous`. Anything but an escape is unit 0. */
static bool check_pairing(json_reader_t *reader, uint32_t unit, uint32_t previous) {
  return is_high_surrogate(previous) == is_low_surrogate(unit) || !reader->check ||
         fail_with(reader, JSON_LONE_SURROGATE);
}

/* A high surrogate is written as U+FFFD at once, and rewritten if its partner follows. */
static void append_unit(buffer_t *text, uint32_t unit, uint32_t previous) {
  bool is_surrogate = (unit & 0xf800) == 0xd800;
  if (is_low_surrogate(unit) && is_high_surrogate(previous)) {
    text->size -= 3;
    buffer_append_utf8(text, 0x10000 + ((previous & 0x3ff) << 10 | (unit & 0x3ff)));
  } else {
    buffer_append_utf8(text, is_surrogate ? UTF8_REPLACEMENT : unit);
  }
}

static slice_t take_plain_run(json_reader_t *reader) {
  size_t size = json_plain_size(reader->rest);
  slice_t run = slice_take(reader->rest, size);
  reader->rest = slice_skip(reader->rest, size);
  return run;
}

/* Passes ASCII and the escapes of one letter, which are nearly all of a long text. */
static inline void skip_ascii(json_reader_t *reader) {
  slice_t rest = reader->rest;
  for (;;) {
    size_t size = scan_while(rest, JSON_PLAIN_ASCII);
    rest = (slice_t){rest.data + size, rest.size - size};
    if (rest.size < 2 || rest.data[0] != '\\' || !short_escapes[(unsigned char)rest.data[1]]) break;
    rest = (slice_t){rest.data + 2, rest.size - 2};
  }
  reader->rest = rest;
}

/* From inside a string. With no `text`, it is only checked. */
static bool scan_rest(json_reader_t *reader, buffer_t *text, size_t limit) {
  uint32_t previous = 0;
  for (;;) {
    if (!text && !is_high_surrogate(previous)) skip_ascii(reader);
    int byte = peek(reader);
    if (byte == '"') break;
    if (byte < ' ') return json_fail(reader);
    if (take(reader, '\\')) {
      int32_t unit = read_escape(reader);
      if (unit < 0) return json_fail(reader);
      if (!check_pairing(reader, (uint32_t)unit, previous)) return false;
      if (text) append_unit(text, (uint32_t)unit, previous);
      previous = (uint32_t)unit;
    } else {
      if (!check_pairing(reader, 0, previous)) return false;
      slice_t run = take_plain_run(reader);
      if (reader->check && !utf8_is_valid(run)) return fail_with(reader, JSON_NOT_UTF8);
      if (text && text->size + run.size > limit) return json_fail(reader);
      if (text) buffer_append(text, run);
      previous = 0;
    }
    if (text && text->size > limit) return json_fail(reader);
  }
  reader->after_value = true;
  return check_pairing(reader, 0, previous) && take(reader, '"');
}

static bool scan_string(json_reader_t *reader, buffer_t *text, size_t limit) {
  return expect(reader, '"') && scan_rest(reader, text, limit);
}

/* Its quote is known to be next. */
static inline void skip_string(json_reader_t *reader) {
  advance(reader, 1);
  skip_ascii(reader);
  if (!take(reader, '"')) scan_rest(reader, NULL, 0);
}

bool json_read_string(json_reader_t *reader, buffer_t *text, size_t limit) {
  text->size = 0;
  return scan_string(reader, text, limit) &&
         (utf8_is_valid(buffer_slice(text)) || fail_with(reader, JSON_NOT_UTF8));
}

slice_t json_view_string(json_reader_t *reader, buffer_t *scratch) {
  if (peek_token(reader) == '"') {
    slice_t inside = {reader->rest.data + 1, reader->rest.size - 1};
    size_t size = reader->check ? scan_while(inside, JSON_PLAIN_ASCII) : json_plain_size(inside);
    if (size < inside.size && inside.data[size] == '"') {
      advance(reader, size + 2);
      reader->after_value = true;
      return slice_take(inside, size);
    }
  }
  scratch->size = 0;
  scan_string(reader, scratch, SIZE_MAX);
  return buffer_slice(scratch);
}

static bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }

static bool skip_digits(json_reader_t *reader) {
  if (!is_digit(peek(reader))) return json_fail(reader);
  while (is_digit(peek(reader))) next(reader);
  return true;
}

static bool skip_number(json_reader_t *reader) {
  take(reader, '-');
  if (!take(reader, '0')) skip_digits(reader);
  if (take(reader, '.')) skip_digits(reader);
  if (take(reader, 'e') || take(reader, 'E')) {
    if (!take(reader, '+')) take(reader, '-');
    skip_digits(reader);
  }
  return !reader->flaw;
}

bool json_read_count(json_reader_t *reader, uint32_t *count) {
  uint64_t value = 0;
  if (!is_digit(json_peek(reader))) return json_fail(reader);
  if (!take(reader, '0'))
    while (is_digit(peek(reader)) && value <= UINT32_MAX)
      value = value * 10 + (uint64_t)(next(reader) - '0');
  *count = (uint32_t)value;
  reader->after_value = true;
  return value <= UINT32_MAX || json_fail(reader);
}

static inline void skip_word(json_reader_t *reader, slice_t word) {
  if (slice_starts_with(reader->rest, word)) {
    advance(reader, word.size);
    return;
  }
  for (size_t i = 0; i < word.size; i++) /* it may go on in a file's next piece */
    if (!take(reader, word.data[i])) json_fail(reader);
}

static bool enter(json_reader_t *reader, int opener) {
  reader->after_value = false;
  return expect(reader, opener);
}

/* Steps to the next element. False at `closer`, or on failure. */
static inline bool next_element(json_reader_t *reader, int closer) {
  if (!take_token(reader, closer))
    return !reader->flaw && (!reader->after_value || expect(reader, ','));
  reader->after_value = true;
  return false;
}

bool json_enter_object(json_reader_t *reader) { return enter(reader, '{'); }
bool json_enter_array(json_reader_t *reader) { return enter(reader, '['); }
bool json_next_item(json_reader_t *reader) { return next_element(reader, ']'); }

bool json_next_key(json_reader_t *reader, buffer_t *key) {
  return next_element(reader, '}') &&
         (key ? json_read_string(reader, key, MAX_KEY_BYTES) : scan_string(reader, NULL, 0)) &&
         expect(reader, ':');
}

bool json_view_key(json_reader_t *reader, buffer_t *scratch, slice_t *key) {
  if (!next_element(reader, '}')) return false;
  *key = json_view_string(reader, scratch);
  return expect(reader, ':');
}

/* Digests stand for keys. Nobody can choose two that collide, and chance could only refuse. */
static void add_digest(buffer_t *digests, slice_t key) {
  static hash_key_t secret;
  if (!secret.low) random_fill(&secret, sizeof secret);
  uint64_t digest = hash_bytes(secret, key);
  buffer_append(digests, (slice_t){(char *)&digest, sizeof digest});
}

/* Digests are as good as random, so they spread over a table by themselves. */
static bool has_repeat(const uint64_t *digests, size_t count, buffer_t *scratch) {
  size_t size = 4;
  while (size < 2 * count) size *= 2;
  size_t bytes = size * sizeof(uint64_t);
  uint64_t *slots = memset(buffer_reserve(scratch, bytes), 0, bytes);
  for (size_t i = 0; i < count; i++) {
    uint64_t digest = digests[i] | UINT64_C(1) << 63; /* 0 is an empty slot */
    size_t at = digest & (size - 1);
    while (slots[at] && slots[at] != digest) at = (at + 1) & (size - 1);
    if (slots[at]) return true;
    slots[at] = digest;
  }
  return false;
}

static bool skip_value(json_reader_t *reader, int depth);

/* The first few keys, which are all that most objects have, are compared where they stand. */
static void check_members(json_reader_t *reader, int depth) {
  struct json_check *check = reader->check;
  size_t start = check->digests.size, outer_keys = check->open_keys, count = 0;
  slice_t few[FEW_KEYS], key;
  bool repeats = false;
  while (json_view_key(reader, &check->key, &key)) {
    if (check->open_keys++ == MAX_JSON_VALUES) fail_with(reader, JSON_TOO_MANY);
    repeats |= slice_is_among(key, few, count);
    bool is_in_text = key.data != check->key.data;
    if (is_in_text && count < FEW_KEYS && check->digests.size == start)
      few[count++] = key;
    else
      add_digest(&check->digests, key);
    skip_value(reader, depth + 1);
  }
  size_t digested = (check->digests.size - start) / sizeof(uint64_t);
  if (digested && !reader->flaw)
    repeats |= has_repeat((void *)(check->digests.data + start), digested, &check->slots);
  if (repeats) fail_with(reader, JSON_REPEATED_KEY);
  check->digests.size = start;
  check->open_keys = outer_keys;
}

static void skip_object(json_reader_t *reader, int depth) {
  json_enter_object(reader);
  if (reader->check)
    check_members(reader, depth);
  else
    while (json_next_key(reader, NULL)) skip_value(reader, depth + 1);
}

/* `depth` counts the containers around the value. */
static bool skip_value(json_reader_t *reader, int depth) {
  int first = peek_token(reader);
  slice_t start = reader->rest;
  if ((first == '{' || first == '[') && depth == MAX_JSON_DEPTH)
    return fail_with(reader, JSON_TOO_DEEP);
  switch (first) {
  case '{': skip_object(reader, depth); break;
  case '[':
    for (json_enter_array(reader); json_next_item(reader);) skip_value(reader, depth + 1);
    break;
  case '"': skip_string(reader); break;
  case 't': skip_word(reader, SLICE("true")); break;
  case 'f': skip_word(reader, SLICE("false")); break;
  case 'n': skip_word(reader, SLICE("null")); break;
  default: skip_number(reader); break;
  }
  reader->after_value = true;
  if (depth == 1 && reader->findings && (first == '{' || first == '[')) {
    start.size -= reader->rest.size;
    if (start.size > reader->findings->longest_table.size) reader->findings->longest_table = start;
  }
  return !reader->flaw;
}

bool json_skip_value(json_reader_t *reader) { return skip_value(reader, 1); }

slice_t json_view_value(json_reader_t *reader) {
  json_peek(reader);
  slice_t start = reader->rest;
  skip_value(reader, 0);
  return slice_take(start, start.size - reader->rest.size);
}

bool json_finish(json_reader_t *reader) {
  return json_peek(reader) == END && !reader->flaw && !reader->read_error;
}

json_flaw_t json_check(slice_t text, bool is_strict, json_findings_t *findings) {
  struct json_check check = {0};
  json_reader_t reader;
  json_reader_init_text(&reader, text);
  reader.check = is_strict ? &check : NULL;
  reader.findings = findings;
  *findings = (json_findings_t){0};
  if (skip_value(&reader, 0) && !json_finish(&reader)) json_fail(&reader);
  buffer_free(&check.digests);
  buffer_free(&check.key);
  buffer_free(&check.slots);
  findings->offset = text.size - reader.rest.size;
  return reader.flaw;
}
