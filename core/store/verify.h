/* Checking a whole evidence chain, and the payloads that it names. */
#pragma once

#include "crypto/crypto.h"
#include "store/database.h"

struct verification {
    /* A hash, from a receipt, that the chain must contain; or NULL. */
    const char *receipt;
    /* How many records are sound. After a failure, the next is the first bad one. */
    int64_t records;
    int64_t payloads;
    struct digest head;
};

int verify_chain(struct database *database, struct verification *verification, struct error *error);
