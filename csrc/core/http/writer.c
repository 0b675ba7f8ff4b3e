#include "core/http/writer.h"

void http_write_header(buffer_t *out, slice_t name, slice_t value) {
  buffer_append(out, name);
  buffer_append(out, SLICE(": "));
  buffer_append(out, value);
  buffer_append(out, SLICE("\r\n"));
}

static void write_rest(buffer_t *out, slice_t own_lines, const headers_t *headers, int64_t length) {
  buffer_append(out, own_lines);
  for (size_t i = 0; i < headers->count; i++)
    http_write_header(out, headers->items[i].name, headers->items[i].value);
  if (length != LENGTH_UNKNOWN) {
    buffer_append(out, SLICE("content-length: "));
    buffer_append_count(out, (uint64_t)length);
    buffer_append(out, SLICE("\r\n"));
  }
  buffer_append(out, SLICE("\r\n"));
}

void http_write_request_head(buffer_t *out, const request_t *request, slice_t base_path,
                             slice_t own_lines) {
  int64_t length = request->streamed ? request->length : (int64_t)body_slice(request->body).size;
  buffer_append(out, request->method);
  buffer_append(out, SLICE(" "));
  buffer_append(out, base_path);
  buffer_append(out, request->target.text);
  buffer_append(out, SLICE(" HTTP/1.1\r\n"));
  if (length == LENGTH_UNKNOWN) buffer_append(out, SLICE("transfer-encoding: chunked\r\n"));
  write_rest(out, own_lines, &request->headers,
             length || request->is_write ? length : LENGTH_UNKNOWN);
}

slice_t http_frame_chunk(buffer_t *out, size_t size, bool is_last) {
  if (size == 0) return is_last ? SLICE("0\r\n\r\n") : SLICE("");
  char digits[16];
  size_t first = 0;
  hex_write(digits, size);
  while (digits[first] == '0') first++;
  buffer_append(out, (slice_t){digits + first, sizeof digits - first});
  buffer_append(out, SLICE("\r\n"));
  return is_last ? SLICE("\r\n0\r\n\r\n") : SLICE("\r\n");
}

/* Some clients cannot read a status line with no reason. */
static slice_t reason_phrase(int status) {
  static const char *const phrases[600] = {
      [101] = "Switching Protocols",
      [200] = "OK",
      [201] = "Created",
      [202] = "Accepted",
      [204] = "No Content",
      [206] = "Partial Content",
      [304] = "Not Modified",
      [400] = "Bad Request",
      [401] = "Unauthorized",
      [403] = "Forbidden",
      [404] = "Not Found",
      [408] = "Request Timeout",
      [409] = "Conflict",
      [413] = "Content Too Large",
      [415] = "Unsupported Media Type",
      [422] = "Unprocessable Content",
      [429] = "Too Many Requests",
      [431] = "Request Header Fields Too Large",
      [500] = "Internal Server Error",
      [502] = "Bad Gateway",
      [503] = "Service Unavailable",
      [504] = "Gateway Timeout",
  };
  static const char *const classes[] = {"Success", "Redirection", "Client Error", "Server Error"};
  return slice_of(phrases[status] ? phrases[status] : classes[status / 100 - 2]);
}

void http_write_reply_head(buffer_t *out, const reply_t *reply, bool to_head, slice_t own_lines) {
  buffer_append(out, SLICE("HTTP/1.1 "));
  buffer_append_count(out, (uint64_t)reply->status);
  buffer_append(out, SLICE(" "));
  buffer_append(out, reason_phrase(reply->status));
  buffer_append(out, SLICE("\r\n"));
  write_rest(out, own_lines, &reply->headers, reply_content_length(reply, to_head));
}
