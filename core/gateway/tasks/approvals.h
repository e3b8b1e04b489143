/* Taking up the calls that wait for people in the store. */
#pragma once

#include "gateway/gateway.h"

/* Ends what has expired, runs what is approved, and answers for what has ended. Call it after anything that
 * may have changed a pending action. */
void approval_sweep_soon(struct gateway *gateway);
