#include "core/base/json_text.h"

#include "core/base/utf8.h"

static void escape_ascii(buffer_t *out, unsigned char byte) {
  static const char hex[] = "0123456789abcdef";
  static const char short_form[128] = {
      ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
  if (short_form[byte])
    buffer_append(out, (slice_t){(char[]){'\\', short_form[byte]}, 2});
  else
    buffer_append(out, (slice_t){(char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6});
}

size_t json_plain_size(slice_t text) {
  return scan_while(text, (byte_class_t){' ', 0xff, {'"', '\\'}});
}

static size_t unescaped_size(slice_t text, json_charset_t charset) {
  if (charset == JSON_VALID_UTF8) return json_plain_size(text);
  if ((unsigned char)text.data[0] < 0x80) return scan_while(text, JSON_PLAIN_ASCII);
  return charset == JSON_LATIN1 ? 0 : utf8_sequence_size(text);
}

void json_escape(buffer_t *out, slice_t text, json_charset_t charset) {
  while (text.size) {
    unsigned char byte = (unsigned char)text.data[0];
    size_t size = unescaped_size(text, charset);
    if (size)
      buffer_append(out, slice_take(text, size));
    else if (byte < 0x80)
      escape_ascii(out, byte);
    else
      buffer_append_utf8(out, charset == JSON_LATIN1 ? byte : UTF8_REPLACEMENT);
    text = slice_skip(text, size_max(size, 1));
  }
}

void json_quote(buffer_t *out, slice_t text, json_charset_t charset) {
  buffer_append(out, SLICE("\""));
  json_escape(out, text, charset);
  buffer_append(out, SLICE("\""));
}

void json_append_count(buffer_t *out, slice_t before, uint64_t count) {
  buffer_append(out, before);
  buffer_append_count(out, count);
}
