/* Running a `memory` job, which the store does. Text is screened on its way in and on its way out. */
#pragma once

#include "gateway/action.h"

/* Sets the ending, and fills action->response if it is ok. `done` may be called before this returns. */
void memory_job_run(struct action *action, void (*done)(struct action *action));
