/* A listening TCP socket. */
#pragma once

#include "io/stream.h"

typedef struct acceptor acceptor_t;

/* Binds a numeric address exactly. Returns a listening descriptor, or an error. */
int socket_listen(const char *host, int port);
int socket_port(int fd);

/* Takes over `fd`, on success. `on_accept` owns each new stream. */
int acceptor_new(loop_t *loop, int fd, void (*on_accept)(void *owner, stream_t *stream),
                 void *owner, acceptor_t **acceptor);
void acceptor_close(acceptor_t *acceptor);
