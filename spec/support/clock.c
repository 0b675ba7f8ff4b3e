/* Preloaded into bridge, this moves its monotonic clock ahead by as many milliseconds as the text
 * of the symbolic link $CLOCK_AHEAD says; with "=" in front, it stands at that time. The event loop
 * sleeps only briefly, so that it notices.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_SLEEP_MS 1

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
  int result = (int)syscall(SYS_clock_gettime, clock_id, tp), saved = errno;
  if (result || (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)) return result;
  char text[32] = "";
  const char *link = getenv("CLOCK_AHEAD");
  if (link && readlink(link, text, sizeof text - 1) > 0 && *text == '=') *tp = (struct timespec){0};
  long ns = tp->tv_nsec + strtol(text + (*text == '='), NULL, 10) * 1000000;
  *tp = (struct timespec){tp->tv_sec + ns / 1000000000, ns % 1000000000};
  errno = saved;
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
