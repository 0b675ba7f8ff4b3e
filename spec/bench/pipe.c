/* The least that any relay can cost: copies bytes between each client on loopback and a connection
 * of its own to the server, and looks at none of them.
 *
 *   bench-pipe LISTEN_PORT SERVER_PORT */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 1024

static int partner[MOST_DESCRIPTORS];

static int must(long result, const char *what) {
  if (result < 0) err(1, "%s", what);
  return (int)result;
}

static struct sockaddr_in loopback(const char *port) {
  return (struct sockaddr_in){.sin_family = AF_INET,
                              .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void watch(int epoll, int fd) {
  if (fd >= MOST_DESCRIPTORS) errx(1, "too many connections");
  must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
  must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}), "epoll");
}

static void join(int epoll, int listener, struct sockaddr_in address) {
  int client = must(accept(listener, NULL, NULL), "accept");
  int server = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  must(connect(server, (struct sockaddr *)&address, sizeof address), "connect");
  watch(epoll, client);
  watch(epoll, server);
  partner[client] = server;
  partner[server] = client;
}

static void copy(int from) {
  static char bytes[65536];
  ssize_t size = recv(from, bytes, sizeof bytes, 0);
  if (size > 0 && send(partner[from], bytes, (size_t)size, MSG_NOSIGNAL) == size) return;
  shutdown(partner[from], SHUT_RDWR);
  partner[partner[from]] = partner[from];
  close(from);
}

int main(int argc, char **argv) {
  if (argc != 3) errx(2, "usage: bench-pipe LISTEN_PORT SERVER_PORT");
  struct sockaddr_in address = loopback(argv[1]);
  int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  int epoll = must(epoll_create1(0), "epoll");
  must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
  must(listen(listener, SOMAXCONN), "listen");
  watch(epoll, listener);
  for (;;) {
    struct epoll_event events[64];
    for (int i = 0, count = epoll_wait(epoll, events, 64, -1); i < count; i++) {
      if (events[i].data.fd == listener)
        join(epoll, listener, loopback(argv[2]));
      else
        copy(events[i].data.fd);
    }
  }
}
