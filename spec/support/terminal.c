/* Runs a command with a raw terminal as its stdin, stdout and stderr, and copies that terminal to
 * and from its own stdio. The end of its stdin hangs the terminal up. */
#include <poll.h>
#include <pty.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

static bool copy(int from, int to) {
  char bytes[1024];
  ssize_t size = read(from, bytes, sizeof bytes);
  return size > 0 && write(to, bytes, (size_t)size) == size;
}

int main(int count, char **words) {
  struct termios raw = {.c_cflag = CREAD};
  int terminal, status;
  cfmakeraw(&raw);
  pid_t child = count > 1 ? forkpty(&terminal, NULL, &raw, NULL) : -1;
  if (child == 0) execv(words[1], words + 1);
  if (child <= 0) return 127;
  struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {terminal, POLLIN, 0}};
  while (poll(ends, 2, -1) > 0 && (!ends[0].revents || copy(STDIN_FILENO, terminal)) &&
         (!ends[1].revents || copy(terminal, STDOUT_FILENO))) {
  }
  close(terminal);
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
