/* Checking a whole evidence chain: its links, the payloads that it names, and its checkpoints. */
#pragma once

#include "evidence/checkpoint.h"
#include "store/engine/database.h"

struct verification {
    /* A hash, from a receipt, that the chain must contain; or NULL. */
    const char *receipt;
    struct public_keys trusted;
    /* Called now and then, or NULL. */
    void (*progress)(int64_t done, int64_t total);
    /* How many records are sound. After a failure, the next is the first bad one. */
    int64_t records;
    int64_t payloads;
    int64_t erased;
    int64_t checkpoints;
    int64_t signed_records;
    struct digest head;
};

int verify_chain(struct database *database, struct verification *verification, struct error *error);
/* Afterwards: that the chain still is what it was when this checkpoint was signed. */
int verify_against(struct database *database, const struct verification *verification,
                   const struct checkpoint *earlier, struct error *error);
