/* Writes JSON strings. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/scan.h"

/* The ASCII that stands for itself in a string. */
#define JSON_PLAIN_ASCII ((byte_class_t){' ', 0x7f, {'"', '\\'}})

typedef enum {
  JSON_VALID_UTF8, /* checked by the caller, so it may be cut anywhere into pieces */
  JSON_ANY_BYTES,  /* what is not UTF-8 becomes U+FFFD */
  JSON_LATIN1,     /* each byte is a code point, which is how Node sees header values */
} json_charset_t;

/* Without the quotes. */
void json_escape(buffer_t *out, slice_t text, json_charset_t charset);
void json_quote(buffer_t *out, slice_t text, json_charset_t charset);

/* How many bytes at the start of UTF-8 text stand for themselves in a JSON string. */
size_t json_plain_size(slice_t text);

/* Appends `before`, which is JSON already, and then the number. */
void json_append_count(buffer_t *out, slice_t before, uint64_t count);
