/* A connection that carries HTTP: one request at a time is judged, sent on and answered. Both bodies stream,
 * at the same time, and each side is read only as fast as the other is written. */
#pragma once

#include "egress/connection.h"

void exchange_begin(struct connection *connection);

/* These take NULL. */
void exchange_describe(const struct exchange *exchange, struct access *access);
/* Judges the request in hand again. */
int exchange_review(struct exchange *exchange, struct net_error *failure);
void exchange_free(struct exchange *exchange);
