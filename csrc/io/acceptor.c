#include "io/acceptor.h"

#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} address_t;

struct acceptor {
  uv_tcp_t tcp;
  loop_t *loop;
  void (*on_accept)(void *owner, stream_t *stream);
  void *owner;
};

int socket_listen(const char *host, int port) {
  address_t address;
  if (uv_ip4_addr(host, port, &address.v4) && uv_ip6_addr(host, port, &address.v6))
    return UV_EINVAL;
  int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return -errno;
  socklen_t size = address.any.sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (bind(fd, &address.any, size) == 0 && listen(fd, SOMAXCONN) == 0) return fd;
  int error = -errno;
  close(fd);
  return error;
}

int socket_port(int fd) {
  address_t address = {0};
  if (getsockname(fd, &address.any, &(socklen_t){sizeof address})) return -errno;
  return ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
}

static void on_connection(uv_stream_t *server, int error) {
  acceptor_t *acceptor = (acceptor_t *)server;
  stream_t *stream = stream_new_tcp(acceptor->loop);
  if (!error) error = uv_accept(server, &stream->uv.stream);
  if (!error) {
    acceptor->on_accept(acceptor->owner, stream);
    return;
  }
  log_limited("cannot accept a connection: %s", uv_strerror(error));
  stream_close(stream);
}

int acceptor_new(loop_t *loop, int fd, void (*on_accept)(void *owner, stream_t *stream),
                 void *owner, acceptor_t **result) {
  acceptor_t *acceptor = NEW(acceptor_t);
  *acceptor = (acceptor_t){.loop = loop, .on_accept = on_accept, .owner = owner};
  uv_tcp_init(&loop->uv, &acceptor->tcp);
  int error = uv_tcp_open(&acceptor->tcp, fd);
  if (error) {
    acceptor_close(acceptor);
    return error;
  }
  /* The socket listens already, so this only starts the watcher. */
  uv_listen((uv_stream_t *)&acceptor->tcp, SOMAXCONN, on_connection);
  *result = acceptor;
  return 0;
}

static void free_acceptor(uv_handle_t *handle) { free(handle); }

void acceptor_close(acceptor_t *acceptor) {
  uv_close((uv_handle_t *)&acceptor->tcp, free_acceptor);
}
