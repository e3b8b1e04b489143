/* Workspaces that would mislead a job are refused before it starts, with the reason. */
#pragma once

#include "host.h"

/* An overlay cannot show a filesystem mounted beneath its layer. `path` is the workspace's real path. */
int workspace_check_submounts(const struct host *host, const char *path, struct error *error);

/* A linked git worktree keeps its history elsewhere. Call this once all of the job's mounts are in place. */
int workspace_check_worktree(struct error *error);
