/* Mounting a job's workspaces. Each is an overlay, so that no write and no socket reaches the host. */
#pragma once

#include "host.h"

/* `envelope` is the verified body: its job names the workspaces, and its `workspaces` describe them. */
int workspace_mount_all(const struct host *host, const value_t *envelope, struct error *error);
