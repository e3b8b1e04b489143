/* Driving a workflow: it reads the steps so far from the store, asks the policy for the next, and sends that
 * down the road as a call of its own. It keeps nothing that a restart would lose. */
#pragma once

#include "gateway/action.h"

/* Puts what the store needs of a workflow, or of one of its steps, into the open map of an admission. */
void workflow_put_admission(struct action *action);
/* For one that has just been admitted. */
void workflow_drive(struct gateway *gateway, const char *id);
/* Once, at the start. */
void workflow_drive_all(struct gateway *gateway);
