/* Writes HTTP/1.1 heads. Every head is written afresh from checked parts. */
#pragma once

#include "core/http/reply.h"
#include "core/http/request.h"

/* `base_path` goes before the target. `own_lines` are whole header lines, Host among them. */
void http_write_request_head(buffer_t *out, const request_t *request, slice_t base_path,
                             slice_t own_lines);

/* `own_lines` are whole header lines about the connection. */
void http_write_reply_head(buffer_t *out, const reply_t *reply, bool to_head, slice_t own_lines);

void http_write_header(buffer_t *out, slice_t name, slice_t value);

/* Writes what precedes a piece of a chunked body, which may be empty. Gives what follows it. */
slice_t http_frame_chunk(buffer_t *out, size_t size, bool is_last);
