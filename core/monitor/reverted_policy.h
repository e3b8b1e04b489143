/* A revert holds across restarts. Its bundle is kept in the state directory, where the monitor can find it
 * before there is a store to ask, and whatever the policy directory holds. */
#pragma once

#include "rpc/value.h"

#define REVERTED_POLICY_FILE "reverted-policy"

/* Leaves the document nil if nothing is pinned. */
int reverted_policy_read(const char *state, struct document *bundle, struct error *error);
/* A NULL bundle removes the pin. */
int reverted_policy_write(const char *state, const value_t *bundle, struct error *error);
