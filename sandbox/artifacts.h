/* Finding a finished job's artifacts. Only regular files of its workspace leave the sandbox. */
#pragma once

#include "rpc/wire.h"

/* Opens the files that `patterns` match, adding them to `files`. Puts their names in the open map of
 * `report` as "artifacts", and what was left behind, with the reason, as "artifacts_skipped". */
void artifacts_collect(const value_t *patterns, struct writer *report, struct fd_list *files);
