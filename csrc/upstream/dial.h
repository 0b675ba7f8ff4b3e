/* Resolves a host and connects to the first of its addresses that answers. */
#pragma once

#include "io/stream.h"

typedef struct dial dial_t;

/* Called once, never from inside dial_start, unless cancelled. It owns `stream`, if there is one.
 */
typedef void dial_callback_t(void *owner, stream_t *stream, int error);

dial_t *dial_start(loop_t *loop, const char *host, int port, dial_callback_t *on_done, void *owner);
void dial_cancel(dial_t *dial);
