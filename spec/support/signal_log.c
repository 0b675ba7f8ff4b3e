/* Preloaded, it appends the id that each kill() is given to the file SIGNAL_LOG. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int kill(pid_t pid, int sig) {
  const char *path = getenv("SIGNAL_LOG");
  int log = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
  if (log >= 0) {
    dprintf(log, "%d\n", pid);
    close(log);
  }
  return (int)syscall(SYS_kill, pid, sig);
}
