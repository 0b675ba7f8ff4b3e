#include "policy/rate.h"

struct rate {
  size_t count;
  uint64_t window_ms, spent;
  uint64_t times[]; /* a ring of the last `count` requests */
};

rate_t *rate_new(arena_t *arena, size_t count, uint64_t window_ms) {
  rate_t *rate = arena_allocate(arena, sizeof *rate + count * sizeof(uint64_t));
  *rate = (rate_t){.count = count, .window_ms = window_ms};
  return rate;
}

uint64_t rate_wait_ms(const rate_t *rate, uint64_t now_ms) {
  if (!rate || rate->spent < rate->count) return 0;
  uint64_t free_at = rate->times[rate->spent % rate->count] + rate->window_ms;
  return free_at > now_ms ? free_at - now_ms : 0;
}

void rate_spend(rate_t *rate, uint64_t now_ms) {
  if (rate) rate->times[rate->spent++ % rate->count] = now_ms;
}
