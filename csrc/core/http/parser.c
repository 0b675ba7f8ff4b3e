#include "core/http/parser.h"

#include "core/base/scan.h"

/* A chunk of one byte needs five of framing. */
#define FRAMING_PER_DATA_BYTE 8

static http_event_t fail(http_parser_t *parser, refusal_t error) {
  if (parser->state != PARSING_FAILED) parser->error = error;
  parser->state = PARSING_FAILED;
  return PARSE_ERROR;
}

static http_parser_t *parser_of(llhttp_t *llhttp) {
  return CONTAINER_OF(llhttp, http_parser_t, llhttp);
}

static int on_url(llhttp_t *llhttp, const char *data, size_t size) {
  parser_of(llhttp)->head->target = (slice_t){data, size};
  return 0;
}

/* With no head under way, a header is a trailer, and is dropped. */
static int on_header_name(llhttp_t *llhttp, const char *data, size_t size) {
  http_head_t *head = parser_of(llhttp)->head;
  if (!head) return 0;
  if (head->count == MAX_HEADERS) {
    fail(parser_of(llhttp), REFUSAL_HEAD_TOO_LARGE);
    return -1;
  }
  head->headers[head->count++] = (header_t){{data, size}, SLICE("")};
  return 0;
}

static int on_header_value(llhttp_t *llhttp, const char *data, size_t size) {
  http_head_t *head = parser_of(llhttp)->head;
  if (head && head->count) head->headers[head->count - 1].value = (slice_t){data, size};
  return 0;
}

static bool has_plain_framing(const http_head_t *head, bool chunked) {
  size_t codings = 0;
  for (size_t i = 0; i < head->count; i++) {
    if (!slice_equal_folded(head->headers[i].name, SLICE("transfer-encoding"))) continue;
    if (!slice_equal_folded(slice_trim(head->headers[i].value), SLICE("chunked"))) return false;
    codings++;
  }
  return codings == (chunked ? 1 : 0) && !(chunked && head->is_http10);
}

static int on_headers_complete(llhttp_t *llhttp) {
  http_parser_t *parser = parser_of(llhttp);
  http_head_t *head = parser->head;
  bool is_request = llhttp->type == HTTP_REQUEST, chunked = llhttp->flags & F_CHUNKED;
  llhttp->upgrade = 0; /* an offer to upgrade is ignored, and the message read as usual */
  head->is_http10 = llhttp->http_minor == 0;
  head->status = llhttp->status_code;
  if (is_request) head->method = slice_of(llhttp_method_name((llhttp_method_t)llhttp->method));
  if (!has_plain_framing(head, chunked)) {
    fail(parser, refusal_malformed("The only transfer coding is \"chunked\", on HTTP/1.1."));
    return -1;
  }
  bool skip_body = !is_request && (parser->skip_body || !status_has_body(head->status));
  if (skip_body) llhttp->flags |= F_SKIPBODY;
  head->keep_alive = llhttp_should_keep_alive(llhttp);
  if (skip_body)
    head->length = 0;
  else if (llhttp->flags & F_CONTENT_LENGTH)
    head->length = llhttp->content_length > INT64_MAX ? INT64_MAX : (int64_t)llhttp->content_length;
  else
    head->length = is_request && !chunked ? 0 : LENGTH_UNKNOWN;
  return skip_body;
}

static int on_body_bytes(llhttp_t *llhttp, const char *data, size_t size) {
  http_parser_t *parser = parser_of(llhttp);
  parser->data += size;
  if (size) parser->on_body(parser->owner, (slice_t){data, size});
  return 0;
}

static int on_message_complete(llhttp_t *llhttp) {
  parser_of(llhttp)->state = PARSED;
  return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_url,
    .on_header_field = on_header_name,
    .on_header_value = on_header_value,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body_bytes,
    .on_message_complete = on_message_complete,
};

void http_parser_init(http_parser_t *parser, llhttp_type_t type,
                      void (*on_body)(void *owner, slice_t bytes), void *owner) {
  *parser = (http_parser_t){.on_body = on_body, .owner = owner};
  llhttp_init(&parser->llhttp, type, &settings);
}

void http_parser_free(http_parser_t *parser) { buffer_free(&parser->partial); }

static bool is_http1_start_line(const http_parser_t *parser, slice_t line) {
  if (parser->llhttp.type == HTTP_RESPONSE)
    return slice_starts_with(line, SLICE("HTTP/1.1 ")) ||
           slice_starts_with(line, SLICE("HTTP/1.0 "));
  return slice_ends_with(line, SLICE(" HTTP/1.1")) || slice_ends_with(line, SLICE(" HTTP/1.0"));
}

/* Checks the lines that are new in `text`. Sets `size` if the head ends there. */
static const char *scan_lines(http_parser_t *parser, slice_t text, size_t *size) {
  if (text.data[0] < 'A' || text.data[0] > 'Z') return "The message is not HTTP/1.1.";
  for (;;) {
    slice_t rest = slice_skip(text, parser->line_start);
    slice_t line = slice_take(rest, scan_while(rest, (byte_class_t){0, 0xff, {'\r', '\n'}}));
    if (line.size < rest.size && rest.data[line.size] == '\n')
      return "A line of the head ends in a bare LF.";
    if (rest.size - line.size < 2) return NULL;
    if (rest.data[line.size + 1] != '\n') return "The head has a bare CR.";
    if (parser->line_start == 0 && !is_http1_start_line(parser, line))
      return "The message is not HTTP/1.1.";
    parser->line_start += line.size + 2;
    if (line.size == 0) {
      *size = parser->line_start;
      return NULL;
    }
    if (line.data[0] == ' ' || line.data[0] == '\t' || line.data[0] == ':')
      return "A header is folded or has no name.";
  }
}

static bool execute(http_parser_t *parser, slice_t *input) {
  llhttp_errno_t result = llhttp_execute(&parser->llhttp, input->data, input->size);
  if (result != HPE_OK && result != HPE_PAUSED) {
    fail(parser, (refusal_t){400, "malformed_request", slice_of(parser->llhttp.reason)});
    return false;
  }
  const char *stop = result == HPE_OK ? input->data + input->size : parser->llhttp.error_pos;
  *input = slice_skip(*input, (size_t)(stop - input->data));
  return true;
}

static http_event_t parse_head(http_parser_t *parser, slice_t *input, http_head_t *head) {
  size_t earlier = parser->partial.size, size = 0;
  /* Old clients put an empty line after a body. */
  while (!earlier && input->size && (input->data[0] == '\r' || input->data[0] == '\n'))
    *input = slice_skip(*input, 1);
  if (input->size == 0) return PARSE_MORE;

  slice_t text = slice_take(*input, MAX_HEAD_BYTES - earlier);
  if (earlier) {
    buffer_append(&parser->partial, text);
    text = buffer_slice(&parser->partial);
  }
  const char *flaw = scan_lines(parser, text, &size);
  if (flaw) return fail(parser, refusal_malformed(flaw));
  if (!size && text.size == MAX_HEAD_BYTES) return fail(parser, REFUSAL_HEAD_TOO_LARGE);
  if (!size && !earlier) buffer_append(&parser->partial, text);
  *input = slice_skip(*input, size ? size - earlier : input->size);
  if (!size) return PARSE_MORE;

  memset(head, 0, offsetof(http_head_t, headers));
  parser->head = head;
  parser->state = PARSING_BODY;
  text.size = size;
  bool parsed = execute(parser, &text);
  parser->head = NULL;
  return parsed ? PARSE_HEAD : PARSE_ERROR;
}

static http_event_t parse_body(http_parser_t *parser, slice_t *input) {
  size_t before = input->size;
  parser->data = 0;
  if (!execute(parser, input)) return PARSE_ERROR;
  parser->framing += before - input->size - parser->data;
  parser->framing -= size_min(parser->framing, parser->data * FRAMING_PER_DATA_BYTE);
  if (parser->framing > MAX_CHUNK_FRAMING_BYTES)
    return fail(parser, refusal_malformed("Chunk extensions or trailers are larger than 16 KiB."));
  return PARSE_MORE;
}

http_event_t http_parse(http_parser_t *parser, slice_t *input, http_head_t *head) {
  if (parser->state == PARSING_FAILED) return PARSE_ERROR;
  if (parser->state == PARSING_HEAD) return parse_head(parser, input, head);
  if (parser->partial.data) buffer_free(&parser->partial);
  if (parser->state == PARSING_BODY && input->size && parse_body(parser, input) == PARSE_ERROR)
    return PARSE_ERROR;
  if (parser->state != PARSED) return PARSE_MORE;
  llhttp_reset(&parser->llhttp);
  parser->state = PARSING_HEAD;
  parser->line_start = parser->framing = 0;
  return PARSE_END;
}

bool http_parser_ends_at_close(const http_parser_t *parser) {
  return parser->state == PARSING_BODY && llhttp_message_needs_eof(&parser->llhttp);
}

slice_t http_head_value(const http_head_t *head, slice_t name) {
  for (size_t i = 0; i < head->count; i++)
    if (slice_equal_folded(head->headers[i].name, name)) return slice_trim(head->headers[i].value);
  return SLICE("");
}

bool http_head_to_reply(const http_head_t *head, reply_t *reply, arena_t *arena) {
  for (size_t i = 0; i < head->count; i++)
    if (!reply_add_header(reply, arena, head->headers[i].name, head->headers[i].value))
      return false;
  reply->status = head->status;
  return true;
}
