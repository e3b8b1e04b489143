/* The client of the egress process. The monitor offers the first before any policy, so every request finds
 * one, dead or alive. */
#pragma once

#include "gateway/gateway.h"

/* `offer` is the monitor's: a new process's socket and key. Whatever the last one held is lost. */
void egress_use(struct gateway *gateway, struct message *offer);
/* Has the monitor replace egress. It fits a timer whose context is the gateway. */
void egress_report_stuck(void *gateway);

/* Starts a request about a job that is open there, and leaves its map open. */
void egress_begin_request(const char *job, struct writer *request);
/* Starts the request that opens a job, with its sealed envelope. */
void egress_begin_open(struct gateway *gateway, struct span envelope, struct writer *request);
/* `done` is never called before this returns, and may be NULL. An egress that is silent for long after
 * `expected_ms` is replaced, which fails the request. */
void egress_call(struct gateway *gateway, const char *name, struct writer *request, int64_t expected_ms,
                 channel_reply_fn *done, void *context);
