/* A file that a workspace hides can still be read from the workspace's git history. */
#pragma once

#include "rpc/value.h"

/* `workspace` has `path` and `hide`. Returns a warning's text, for the caller to free, or NULL. */
char *git_history_warning(const value_t *workspace);
