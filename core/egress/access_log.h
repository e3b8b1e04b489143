/* What one job did on the network, in bounded memory. It holds no body, header or query. */
#pragma once

#include "egress/grants.h"
#include "rpc/writer.h"

/* Connections or requests that are alike share one entry. */
struct ledger_entry {
    /* NULL where it does not apply, or was left out for lack of room. */
    char *host;
    char *method;
    char *path;
    int port;
    const char *code;
    bool is_denial;
    char *message;
    int64_t count;
    int64_t sent;
    int64_t received;
    /* Of the latest response. */
    int status;
};

/* A zeroed ledger is empty. */
struct ledger {
    size_t count;
    size_t problem_count;
    struct ledger_entry **entries;
};

/* Counts one more, with the problem that it met or NULL. The entry lasts as long as the ledger. */
struct ledger_entry *ledger_note(struct ledger *ledger, const struct asked *asked,
                                 const struct problem *problem);
/* Writes an array of maps. */
void ledger_write(const struct ledger *ledger, struct writer *writer);
void ledger_free(struct ledger *ledger);
