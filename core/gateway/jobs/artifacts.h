/* Screening a finished job's artifacts into the store, a part at a time. */
#pragma once

#include "gateway/action.h"

/* Reads the files of action->run, and fills action->artifacts and action->artifacts_skipped. `done` may be
 * called before this returns. It gets the store's failure, if there was one. */
void export_artifacts(struct action *action, void (*done)(struct action *action, const char *failure));
