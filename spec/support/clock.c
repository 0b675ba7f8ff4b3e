/* Preloaded into bridge, this moves its monotonic clock ahead by as many milliseconds as the text
 * of the symbolic link $CLOCK_AHEAD says. The event loop sleeps only briefly, so that it notices.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_SLEEP_MS 1

static long ahead_ms(void) {
  char text[32] = "";
  const char *link = getenv("CLOCK_AHEAD");
  int saved = errno;
  long ms = link && readlink(link, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
  errno = saved;
  return ms;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
  int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
  if (result || (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)) return result;
  long ns = tp->tv_nsec + ahead_ms() * 1000000;
  *tp = (struct timespec){tp->tv_sec + ns / 1000000000, ns % 1000000000};
  return 0;
}

int epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout,
                const sigset_t *ss) {
  if (timeout > LONGEST_SLEEP_MS) timeout = LONGEST_SLEEP_MS;
  return (int)syscall(SYS_epoll_pwait, epfd, events, maxevents, timeout, ss, _NSIG / 8);
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout) {
  return epoll_pwait(epfd, events, maxevents, timeout, NULL);
}
