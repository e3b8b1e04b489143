/* Driving workflows, with one task for each. It reads the steps so far from the store, asks the policy for
 * the next, and puts that into the pipeline as a call of its own. It keeps nothing that a restart would lose.
 */
#pragma once

#include "gateway/gateway.h"

/* Takes up those that are under way, and each that is admitted later. */
void workflows_start(struct gateway *gateway);
