#include "base/json_text.h"

#include "base/utf8.h"

static void escape_ascii(buffer_t *out, unsigned char byte) {
  static const char hex[] = "0123456789abcdef";
  static const char short_form[128] = {
      ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
  if (short_form[byte])
    buffer_append(out, (slice_t){(char[]){'\\', short_form[byte]}, 2});
  else
    buffer_append(out, (slice_t){(char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6});
}

void json_escape(buffer_t *out, slice_t text, json_charset_t charset) {
  size_t plain = 0;
  while (plain < text.size) {
    unsigned char byte = (unsigned char)text.data[plain];
    size_t size = byte >= ' ' && byte != '"' && byte != '\\';
    if (byte >= 0x80 && charset != JSON_VALID_UTF8)
      size = charset == JSON_LATIN1 ? 0 : utf8_sequence_size(slice_skip(text, plain));
    plain += size;
    if (size) continue;
    buffer_append(out, slice_take(text, plain));
    if (byte < 0x80)
      escape_ascii(out, byte);
    else
      utf8_append(out, charset == JSON_LATIN1 ? byte : UTF8_REPLACEMENT);
    text = slice_skip(text, plain + 1);
    plain = 0;
  }
  buffer_append(out, text);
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
