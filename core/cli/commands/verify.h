/* Verifying the evidence in a state folder or a backup. */
#pragma once

#include "cli/command.h"
#include "store/store.h"

/* `folder` gives the public key, and the monitor's last checkpoint. It heeds --key and --checkpoint. */
int verify_open_store(const char *folder, const struct invocation *invocation, struct store_file *database,
                      struct verification *verification, struct error *error);
