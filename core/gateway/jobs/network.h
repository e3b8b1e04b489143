/* An action's dealings with the egress process. It has one request open there at a time. */
#pragma once

#include "gateway/action.h"

/* Called once, never before the function that took it returns. `failure` is NULL if egress answered. */
typedef void outbound_done_fn(struct action *action, const char *failure);

/* `offer` is the monitor's: a new process's socket and key. Whatever the last one held is lost. */
void outbound_use_egress(struct gateway *gateway, struct message *offer);

/* Fills action->supplies and action->link_socket. */
void outbound_open(struct action *action, outbound_done_fn *done);
void outbound_mint(struct action *action, struct document *minted, outbound_done_fn *done);
/* For a `request` job. Fills action->report. */
void outbound_send(struct action *action, outbound_done_fn *done);
void outbound_cancel(struct action *action);
/* Fills action->ledger. */
void outbound_close(struct action *action, outbound_done_fn *done);

/* Decides every running call again under the revision in force, and has egress cut what that withdraws. */
void outbound_review_all(struct gateway *gateway);
void outbound_free(struct outbound *outbound);
