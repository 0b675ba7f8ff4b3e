/* Times the pings on a channel, and counts those since the peer last spoke. They are counted rather
 * than timed, so that waking from a freeze does not look like silence. */
#pragma once

#include "core/io/loop.h"

typedef struct pinger {
  loop_t *loop;
  alarm_t alarm;
  unsigned unanswered;
  /* Called every PING_INTERVAL_MS, to send a ping or to give up. */
  void (*on_due)(struct pinger *pinger, unsigned unanswered);
} pinger_t;

void pinger_start(pinger_t *pinger, loop_t *loop, void (*on_due)(pinger_t *, unsigned));

/* Also for a zeroed one, and from inside `on_due`. */
void pinger_stop(pinger_t *pinger);

static inline void pinger_note_input(pinger_t *pinger) { pinger->unanswered = 0; }
