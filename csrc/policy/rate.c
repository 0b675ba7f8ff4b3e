#include "policy/rate.h"

#include "base/memory.h"
#include "policy/policy.h"

typedef struct history {
  uint32_t methods; /* 0 for the rate that all rules share */
  slice_t pattern;
  uint64_t *times; /* a ring */
  size_t capacity, spent;
} history_t;

rate_t *rate_new(arena_t *arena, size_t count, uint64_t window_ms) {
  rate_t *rate = arena_allocate(arena, sizeof *rate);
  *rate = (rate_t){.count = count, .window_ms = window_ms};
  return rate;
}

/* The time of the request that went `back` requests ago, from 1. */
static uint64_t time_of(const history_t *history, size_t back) {
  return history->times[(history->spent - back) % history->capacity];
}

static void widen(history_t *history, size_t capacity) {
  uint64_t *times = memory_resize(NULL, capacity * sizeof *times);
  size_t kept = size_min(history->spent, history->capacity);
  for (size_t back = 1; back <= kept; back++) times[kept - back] = time_of(history, back);
  free(history->times);
  history->times = times;
  history->capacity = capacity;
  history->spent = kept;
}

/* An index, because a new history may move the others. */
static size_t find_history(spending_t *spending, const rate_t *rate, slice_t pattern) {
  size_t at = 0;
  while (at < spending->count && !(spending->histories[at].methods == rate->methods &&
                                   slice_equal(spending->histories[at].pattern, pattern)))
    at++;
  if (at == spending->count) {
    spending->histories =
        arena_grow(&spending->arena, spending->histories, spending->count++, sizeof(history_t));
    spending->histories[at] =
        (history_t){.methods = rate->methods, .pattern = arena_copy(&spending->arena, pattern)};
  }
  if (spending->histories[at].capacity < rate->count) widen(&spending->histories[at], rate->count);
  return at;
}

static uint64_t time_to_wait(const history_t *history, const rate_t *rate, uint64_t now_ms) {
  if (history->spent < rate->count) return 0;
  uint64_t free_at = time_of(history, rate->count) + rate->window_ms;
  return free_at > now_ms ? free_at - now_ms : 0;
}

uint64_t rate_spend(spending_t *spending, const rate_t *shared, const route_t *route,
                    uint64_t now_ms) {
  rate_t *own = route->rule->rate;
  if (own && !own->methods) own->methods = route->methods;
  const rate_t *rates[] = {shared, own};
  size_t found[COUNT_OF(rates)], count = 0;
  uint64_t wait_ms = 0;
  for (size_t i = 0; i < COUNT_OF(rates); i++) {
    if (!rates[i]) continue;
    size_t at = find_history(spending, rates[i], rates[i] == own ? route->rule->path : SLICE(""));
    wait_ms = size_max(wait_ms, time_to_wait(&spending->histories[at], rates[i], now_ms));
    found[count++] = at;
  }
  for (size_t i = 0; i < count && !wait_ms; i++) {
    history_t *history = &spending->histories[found[i]];
    history->times[history->spent++ % history->capacity] = now_ms;
  }
  return wait_ms;
}

void spending_free(spending_t *spending) {
  for (size_t i = 0; i < spending->count; i++) free(spending->histories[i].times);
  arena_free(&spending->arena);
}
