/* Signing checkpoints. It remembers the last one outside the store, and signs only what goes on from there,
 * so that neither a gateway nor someone who can write the store gets a rewritten past signed. */
#pragma once

#include "evidence/checkpoint.h"

struct notary {
    const char *state;
    struct digest secret;
    /* Zeroed before the first. */
    struct checkpoint last;
};

/* `given_file` is the value of --signing-key, or NULL for the state folder's own, which it makes if need be.
 */
int notary_open(struct notary *notary, const char *state, const char *given_file, struct error *error);
/* `request` holds a `draft`, and the hash that it `follows`. */
int notary_sign(struct notary *notary, const value_t *request, struct writer *signed_one,
                struct error *error);
/* Leaves `last` zeroed if the state folder has none. */
int notary_recall(const char *state, struct checkpoint *last, struct error *error);
