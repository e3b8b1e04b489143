/* Turning what a job wrote to its workspace into a change. It looks only where the overlay's upper layer
 * shows a write, so the cost does not grow with the workspace. */
#pragma once

#include "workspace.h"

#include <time.h>

/* Puts `change` and `change_skipped` into the open map. Sets `is_conflict` if it fails because the host
 * changed one of the same files after `started`. */
int capture_change(const struct mounted *workspace, const value_t *ignored, struct timespec started,
                   struct writer *report, bool *is_conflict, struct error *error);
