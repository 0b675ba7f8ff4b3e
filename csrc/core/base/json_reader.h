/* The one reader of strict JSON, for the queue's files and for what hooks read. It goes piece by
 * piece, keeping only the values that are asked for, so its time is linear and its memory constant,
 * whatever the input holds. A failure sticks. */
#pragma once

#include "core/base/buffer.h"

typedef enum {
  JSON_SOUND,
  JSON_MALFORMED,
  /* Some readers take these, and they disagree on what they mean. */
  JSON_NOT_UTF8,
  JSON_LONE_SURROGATE,
  JSON_REPEATED_KEY,
  JSON_TOO_DEEP,
  JSON_TOO_MANY,
} json_flaw_t;

/* What json_check has learnt on its way. */
typedef struct {
  size_t offset;         /* where it stopped */
  slice_t longest_table; /* of the arrays and objects that the outermost one holds */
} json_findings_t;

typedef struct {
  int fd;       /* -1: `rest` is all there is */
  size_t limit; /* bytes that may still be read from `fd` */
  slice_t rest;
  json_flaw_t flaw; /* the first one */
  int read_error;   /* -errno, or -EFBIG past the limit */
  bool after_value;
  struct json_check *check;  /* only within a strict json_check */
  json_findings_t *findings; /* only within json_check */
  char piece[65536];
} json_reader_t;

void json_reader_init(json_reader_t *reader, int fd, size_t limit);
void json_reader_init_text(json_reader_t *reader, slice_t text);

/* Whether `text` is JSON; with `is_strict`, whether all readers would find the same value in it,
 * for which it keeps eight bytes for each key of the open objects, up to MAX_JSON_VALUES. */
json_flaw_t json_check(slice_t text, bool is_strict, json_findings_t *findings);

/* The first byte of the next value, or -1. */
int json_peek(json_reader_t *reader);

bool json_enter_object(json_reader_t *reader);
bool json_enter_array(json_reader_t *reader);

/* Replaces `key`. False at the object's end, or on failure. */
bool json_next_key(json_reader_t *reader, buffer_t *key);

/* False at the array's end, or on failure. */
bool json_next_item(json_reader_t *reader);

/* Replaces `text` with valid UTF-8. A lone surrogate becomes U+FFFD, as it does in Node. */
bool json_read_string(json_reader_t *reader, buffer_t *text, size_t limit);

/* A whole number from 0 to UINT32_MAX. */
bool json_read_count(json_reader_t *reader, uint32_t *count);

bool json_skip_value(json_reader_t *reader);

/* These three are for a reader of text, and check no UTF-8. A string with no escape is given where
 * it stands, and any other in `scratch`. */
slice_t json_view_string(json_reader_t *reader, buffer_t *scratch);
bool json_view_key(json_reader_t *reader, buffer_t *scratch, slice_t *key);
/* Skips a value, and gives its text. */
slice_t json_view_value(json_reader_t *reader);

/* Whether all went well and only white space is left. */
bool json_finish(json_reader_t *reader);

/* Returns false. */
bool json_fail(json_reader_t *reader);
