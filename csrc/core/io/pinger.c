#include "core/io/pinger.h"

#include "core/base/bounds.h"

static void on_alarm(alarm_t *alarm) {
  pinger_t *pinger = CONTAINER_OF(alarm, pinger_t, alarm);
  alarm_set(pinger->loop, alarm, PING_INTERVAL_MS);
  pinger->on_due(pinger, pinger->unanswered++);
}

void pinger_start(pinger_t *pinger, loop_t *loop, void (*on_due)(pinger_t *, unsigned)) {
  *pinger = (pinger_t){.loop = loop, .alarm.ring = on_alarm, .on_due = on_due};
  alarm_set(loop, &pinger->alarm, PING_INTERVAL_MS);
}

void pinger_stop(pinger_t *pinger) {
  if (pinger->loop) alarm_cancel(pinger->loop, &pinger->alarm);
}
