/* The host's HTTP/2 front and the relay behind it, with a back that echoes. The input is frames.
 * Only whole, authorised requests reach the back, and every byte of the budget comes back. */
#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "fuzz.h"
#include "h2/h2.h"
#include "relay/exchange.h"

#define BODY_LIMIT 256
#define GREETING                                                                                   \
  SLICE("{\"version\":2,\"type\":\"ready\",\"nonce\":\"n\"}\n" NGHTTP2_CLIENT_MAGIC                \
        "\0\0\0\4\0\0\0\0\0")

/* The path picks what the API does: "/" answers, "/c" is cut short, and any other never ends. */
static void send_request(void *back, exchange_t *exchange) {
  const request_t *request = &exchange->request;
  REQUIRE(exchange->admitted && !exchange->sent && !request->flaw.status);
  REQUIRE(body_slice(request->body).size <= BODY_LIMIT);
  REQUIRE(!headers_find(&request->headers, SLICE("x-api-key")));
  exchange->leg = back;
  if (!exchange_commit(exchange)) return;
  exchange->reply.status = 200;
  if (!request->is_write || request->target.query.size == 0)
    exchange->reply.length = (int64_t)body_slice(request->body).size;
  if (exchange_reply_head(exchange) == FLOW_STOP) return;
  if (request->body && exchange_reply_data(exchange, body_slice(request->body)) == FLOW_STOP)
    return;
  if (request->target.count == 0)
    exchange_reply_end(exchange);
  else if (slice_equal(request->target.path, SLICE("/c")))
    exchange_fail(exchange, (fault_t){FAULT_BROKEN, "cut", "The reply was cut."});
}

static void ignore_exchange(exchange_t *exchange) { (void)exchange; }
static void close_back(void *back) { (void)back; }

static relay_t *open_relay(loop_t *loop, budget_t *budget) {
  static const back_type_t back = {.send = send_request,
                                   .cancel = ignore_exchange,
                                   .resume = ignore_exchange,
                                   .close = close_back};
  policy_t *policy = policy_from_terms(&(terms_t){30000, BODY_LIMIT, {502, 502, 409}});
  policy->largest_body = policy->reply_limit = BODY_LIMIT; /* a budget that a few streams spend */
  relay_t *relay = relay_new(loop, budget, policy, "t", false);
  policy_release(policy);
  relay->back_type = &back;
  relay->back = relay;
  return relay;
}

static void exchange_bytes(loop_t *loop, int fd, slice_t bytes) {
  static char answer[65536];
  if (send(fd, bytes.data, bytes.size, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) return;
  uv_run(&loop->uv, UV_RUN_NOWAIT);
  while (recv(fd, answer, sizeof answer, MSG_DONTWAIT) > 0) continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  loop_t *loop = NEW(loop_t);
  budget_t budget;
  int ends[2];
  REQUIRE(loop_init(loop) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  SCOPED_FD gateway = ends[0];
  budget_init(&budget);
  relay_t *relay = open_relay(loop, &budget);
  h2_server_attach(relay, ends[1], dup(ends[1]), "n");

  cutter_t cutter = cut_anywhere((slice_t){(const char *)data, size});
  cutter.largest *= 16;
  exchange_bytes(loop, gateway, GREETING);
  for (slice_t piece; next_piece(&cutter, &piece);) exchange_bytes(loop, gateway, piece);
  uv_run(&loop->uv, UV_RUN_NOWAIT);

  relay_close(relay);
  REQUIRE(loop_close(loop));
  for (int use = 0; use < BUDGET_USES; use++)
    REQUIRE(!budget.held[use] && !budget.overdraft[use] && list_is_empty(&budget.waiting[use]));
  free(loop);
  return 0;
}
