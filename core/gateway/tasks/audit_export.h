/* Sending records and checkpoints to the policy's collectors, with one task for each. A cursor in the store
 * moves only when a collector has taken a batch, so an outage or a crash can repeat records and never loses
 * one. */
#pragma once

#include "gateway/gateway.h"

void audit_export_start(struct gateway *gateway);
bool audit_export_is_failing(const struct gateway *gateway);
/* How many records the slowest collector lacks. */
int64_t audit_export_backlog(const struct gateway *gateway);
