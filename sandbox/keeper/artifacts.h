/* Finding a finished job's artifacts. Only regular files of its workspace leave the sandbox. */
#pragma once

#include "envelope/run.h"

/* Opens the files that `patterns` match, and puts them into the report with a list of what was left behind.
 */
void artifacts_collect(const value_t *patterns, struct run_report *report);
