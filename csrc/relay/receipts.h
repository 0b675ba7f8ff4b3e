/* Receipts remember what became of each write that had an Idempotency-Key, so that a repeat gets
 * the first one's reply and is not sent. They belong to one relay, and so to one token. */
#pragma once

#include "relay/exchange.h"

typedef struct receipts receipts_t;

receipts_t *receipts_new(void);
void receipts_free(receipts_t *receipts); /* accepts NULL */

/* True if the key is new, and the exchange should be sent. Otherwise it has been answered, or it
 * waits and will be dispatched again. */
bool receipts_claim(exchange_t *exchange);

/* The exchange that claimed a key has its whole reply. */
void receipts_record(exchange_t *exchange);

/* An exchange with a `receipt` is over, with no reply recorded. */
void receipts_leave(exchange_t *exchange);
