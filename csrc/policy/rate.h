/* At most so many requests in any window of time. The one part of a snapshot that changes. */
#pragma once

#include "base/arena.h"

typedef struct rate rate_t;

rate_t *rate_new(arena_t *arena, size_t count, uint64_t window_ms);

/* Both accept NULL, which is no limit. The first gives 0 if a request may go now. */
uint64_t rate_wait_ms(const rate_t *rate, uint64_t now_ms);
void rate_spend(rate_t *rate, uint64_t now_ms);
