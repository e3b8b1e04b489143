/* What a record can be found by. A record of an action has that action's caller, capability and target. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

#define FACETS_MOST_TERMS 48

struct facets {
    struct database *database;
    int64_t seq;
    int64_t time;
    const char *kind;
    const value_t *data;
    struct document record;
    /* Read only when it is needed. */
    struct document decision;
};

/* Hashes of words, without case. Two words may share one, so what the index finds is matched again. */
struct terms {
    size_t count;
    int64_t hashes[FACETS_MOST_TERMS];
};

/* A record that cannot be decoded has no kind and no data. */
void facets_read(struct facets *facets, struct database *database, int64_t seq, struct span bytes);
void facets_free(struct facets *facets);

#define AUTO_FACETS AUTO(facets_free) struct facets

/* Puts the fields that the record has from its action, and not of its own. */
void facets_put_inherited(struct facets *facets, struct writer *writer);
void facets_terms(struct facets *facets, struct terms *terms);

/* A filter is a map of facets by name, `since`, `until`, and the words of a `search`. */
void facets_terms_of_filter(const value_t *filter, struct terms *terms);
bool facets_match(struct facets *facets, const value_t *filter);
