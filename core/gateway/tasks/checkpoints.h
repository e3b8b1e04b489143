/* Having the monitor sign the chain, one checkpoint at a time. */
#pragma once

#include "gateway/gateway.h"

typedef void signing_done_fn(void *context, const char *failure);

/* Calls `done`, never before this returns, once every record that is there now has been signed. */
void signing_catch_up(struct gateway *gateway, signing_done_fn *done, void *context);
/* The same, and then runs an operation of the store, which gets `signing_failure` if there was one. Takes the
 * input, an open map, over. */
void signing_then_submit(struct gateway *gateway, enum store_operation operation, struct writer *input,
                         store_done_fn *done, void *context);
