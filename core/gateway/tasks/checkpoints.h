/* Having the monitor sign the chain: once a minute, when many records are unsigned, and on request. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

void checkpoints_start(struct gateway *gateway);

/* Calls `done`, never before this returns, once every record that is there now has been signed. */
void checkpoints_catch_up(struct gateway *gateway, void (*done)(void *context, const char *failure),
                          void *context);
/* The same, and then answers with an operation of the store, which gets `signing_failure` if there was one.
 * Takes the input, an open map, over. */
void checkpoints_then_relay(struct gateway *gateway, enum store_operation operation, struct writer *input,
                            struct requester *requester);
