/* Preloaded, it appends each name that is looked up to the file LOOKUPS. The first lookup gives
 * 127.0.0.1, and later ones 127.0.0.2. That of slow.test, or of a name under it, lasts until the
 * file is removed, and many.test has its address 20 times over. */
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
  static _Atomic int lookups;
  __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
  const char *path = getenv("LOOKUPS");
  if (!path || (req->ai_flags & AI_NUMERICHOST)) return real(name, service, req, pai);
  int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  dprintf(log, "%s\n", name);
  close(log);
  while (strstr(name, "slow.test") && access(path, F_OK) == 0) usleep(50000);
  const char *address = lookups++ ? "127.0.0.2" : "127.0.0.1";
  int error = 0;
  for (int left = strcmp(name, "many.test") == 0 ? 20 : 1; left && !error; left--) {
    error = real(address, service, req, pai);
    if (!error) pai = &(*pai)->ai_next;
  }
  return error;
}
