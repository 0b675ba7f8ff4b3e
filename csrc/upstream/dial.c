#include "upstream/dial.h"

#include <stdio.h>

#include "base/bounds.h"
#include "base/memory.h"

struct dial {
  loop_t *loop;
  dial_callback_t *on_done; /* NULL once finished or cancelled */
  dial_filter_t *filter;
  void *owner;
  uv_getaddrinfo_t lookup;
  uv_connect_t connect;
  bool in_libuv; /* one of those two requests has yet to call back */
  struct addrinfo *addresses, *next;
  stream_t *stream;
  int error; /* of the latest attempt */
  alarm_t alarm;
};

static void free_if_unused(dial_t *dial) {
  if (dial->on_done || dial->in_libuv) return;
  uv_freeaddrinfo(dial->addresses);
  free(dial);
}

void dial_cancel(dial_t *dial) {
  dial->on_done = NULL;
  alarm_cancel(dial->loop, &dial->alarm);
  if (dial->in_libuv && !dial->addresses) uv_cancel((uv_req_t *)&dial->lookup);
  stream_close(dial->stream);
  dial->stream = NULL;
  free_if_unused(dial);
}

static void finish(dial_t *dial, stream_t *stream, int error) {
  dial_callback_t *on_done = dial->on_done;
  void *owner = dial->owner;
  if (stream) dial->stream = NULL;
  dial_cancel(dial);
  on_done(owner, stream, error);
}

static void on_connect(uv_connect_t *request, int error);

static void try_next_address(dial_t *dial) {
  while (dial->next) {
    if (dial->filter && !dial->filter(dial->owner, dial->next->ai_addr)) {
      if (!dial->error) dial->error = DIAL_FORBIDDEN;
      dial->next = dial->next->ai_next;
      continue;
    }
    stream_close(dial->stream);
    dial->stream = stream_new_tcp(dial->loop);
    dial->error =
        uv_tcp_connect(&dial->connect, &dial->stream->uv.tcp, dial->next->ai_addr, on_connect);
    dial->next = dial->next->ai_next;
    if (dial->error) continue;
    dial->in_libuv = true;
    alarm_set(dial->loop, &dial->alarm, dial->next ? NEXT_ADDRESS_MS : CONNECT_MS);
    return;
  }
  alarm_set(dial->loop, &dial->alarm, 0);
}

static void on_connect(uv_connect_t *request, int error) {
  dial_t *dial = CONTAINER_OF(request, dial_t, connect);
  dial->in_libuv = false;
  dial->error = error == UV_ECANCELED ? UV_ETIMEDOUT : error;
  if (!dial->on_done)
    free_if_unused(dial);
  else if (error && dial->next)
    try_next_address(dial);
  else
    finish(dial, error ? NULL : dial->stream, dial->error);
}

static void on_lookup(uv_getaddrinfo_t *request, int error, struct addrinfo *addresses) {
  dial_t *dial = CONTAINER_OF(request, dial_t, lookup);
  dial->in_libuv = false;
  dial->addresses = dial->next = addresses;
  dial->error = error;
  if (dial->on_done)
    try_next_address(dial);
  else
    free_if_unused(dial);
}

static void on_alarm(alarm_t *alarm) {
  dial_t *dial = CONTAINER_OF(alarm, dial_t, alarm);
  if (!dial->in_libuv || !dial->addresses) {
    finish(dial, NULL, dial->in_libuv ? UV_ETIMEDOUT : dial->error);
    return;
  }
  stream_close(dial->stream); /* on_connect hears of it, and goes on */
  dial->stream = NULL;
}

dial_t *dial_start(loop_t *loop, const char *host, int port, dial_filter_t *filter,
                   dial_callback_t *on_done, void *owner) {
  dial_t *dial = NEW(dial_t);
  *dial = (dial_t){
      .loop = loop, .filter = filter, .on_done = on_done, .owner = owner, .alarm.ring = on_alarm};
  char service[8];
  snprintf(service, sizeof service, "%d", port);
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  /* A numeric address needs no lookup, and so no thread. */
  if (getaddrinfo(host, service, &hints, &dial->addresses) == 0) {
    dial->next = dial->addresses;
    try_next_address(dial);
    return dial;
  }
  hints.ai_flags = AI_NUMERICSERV;
  dial->error = uv_getaddrinfo(&loop->uv, &dial->lookup, on_lookup, host, service, &hints);
  dial->in_libuv = dial->error == 0;
  alarm_set(loop, &dial->alarm, dial->in_libuv ? CONNECT_MS : 0);
  return dial;
}
