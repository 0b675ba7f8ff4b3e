/* The event loop, with two kinds of callback that need no libuv handle and so no close callback:
 * tasks, which run before the loop next waits, and alarms. Zeroed, both are idle.
 *
 * Alarms have their own heap because a libuv timer outlives its owner until a close callback. Made
 * and closed for each wait, one measured 58 ns against an alarm's 9, and every request waits
 * several times. libuv also polls again at once whenever a handle is closing. */
#pragma once

#include <uv.h>

#include "core/base/buffer.h"
#include "core/base/list.h"

/* What a stream reads at once, and the most that its owner may raise that to. */
#define LOOP_READ_BYTES 65536
#define LOOP_WIDE_READ_BYTES 262144

typedef struct task {
  list_t link;
  void (*run)(struct task *task);
} task_t;

typedef struct alarm {
  uint64_t due;
  size_t slot; /* in the heap, from 1; 0 when not set */
  void (*ring)(struct alarm *alarm);
} alarm_t;

typedef struct {
  uv_loop_t uv;
  uv_prepare_t before_wait;
  uv_timer_t timer;   /* for the first alarm */
  uint64_t timer_due; /* 0 while it is not running */
  list_t tasks, tasks_after_io;
  alarm_t **heap;
  size_t alarms, heap_capacity;
  size_t accepted, dialed;                /* the open connections of doors, and those to servers */
  buffer_t scratch;                       /* for one callback's use */
  char read_buffer[LOOP_WIDE_READ_BYTES]; /* every stream reads into this */
} loop_t;

int loop_init(loop_t *loop);

/* Returns once something calls loop_wake. */
void loop_run(loop_t *loop);
void loop_wake(loop_t *loop);

/* Finishes what is closing. False if a handle was left open. */
bool loop_close(loop_t *loop);

static inline uint64_t loop_now(const loop_t *loop) { return uv_now(&loop->uv); }

/* How many connections of each of the two kinds the process has descriptors for. */
size_t loop_connection_limit(void);

/* The scratch buffer, emptied. */
buffer_t *loop_scratch(loop_t *loop);

/* Scheduling a task that is already due changes nothing. */
void task_schedule(loop_t *loop, task_t *task);
/* The same, but not before the loop has read what its sockets hold now. */
void task_schedule_after_io(loop_t *loop, task_t *task);
static inline void task_cancel(task_t *task) { list_remove(&task->link); }

/* Setting an alarm that is set moves it. */
void alarm_set(loop_t *loop, alarm_t *alarm, uint64_t after_ms);
static inline bool alarm_is_set(const alarm_t *alarm) { return alarm->slot != 0; }

/* The slow half of alarm_cancel. */
void alarm_remove(loop_t *loop, alarm_t *alarm);
static inline void alarm_cancel(loop_t *loop, alarm_t *alarm) {
  if (alarm_is_set(alarm)) alarm_remove(loop, alarm);
}
