/* Preloaded, it appends each name that is looked up to the file LOOKUPS. The first lookup gives
 * 127.0.0.1, and later ones 127.0.0.2. */
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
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
  return real(lookups++ ? "127.0.0.2" : "127.0.0.1", service, req, pai);
}
