#include "store/index.h"

#include "base/memory.h"
#include "store/marks.h"
#include "store/tallies.h"

#include <string.h>

#define INDEXED "indexed blocks"

struct posting {
    int64_t term;
    int64_t place;
};

static int compare(const void *left, const void *right)
{
    const struct posting *first = left, *second = right;
    return first->term != second->term ? (first->term > second->term) - (first->term < second->term)
                                       : (int)(first->place - second->place);
}

static void store_postings(struct database *database, int64_t block, struct posting *postings, size_t count)
{
    AUTO_BUFFER places = {0};
    qsort(postings, count, sizeof *postings, compare);
    for (size_t i = 0; i < count; i++) {
        buffer_add_number(&places, (uint64_t)postings[i].place, 2);
        if (i + 1 < count && postings[i + 1].term == postings[i].term)
            continue;
        database_run(database, "INSERT OR REPLACE INTO postings VALUES (?, ?, ?)", "iib", postings[i].term,
                     block, buffer_span(&places));
        places.size = 0;
    }
}

bool index_extend(struct database *database, int64_t head)
{
    int64_t block = mark_get(database, INDEXED), start = block * INDEX_BLOCK_SIZE, earliest = INT64_MAX,
            latest = 0;
    if (head < start + INDEX_BLOCK_SIZE - 1)
        return false;
    AUTO_FREE struct posting *postings =
        memory_resize(NULL, sizeof *postings * INDEX_BLOCK_SIZE * FACETS_MOST_TERMS);
    AUTO_QUERY rows =
        query_begin(database, "SELECT seq, record FROM evidence WHERE seq >= ? AND seq < ? ORDER BY seq",
                    "ii", start, start + INDEX_BLOCK_SIZE);
    struct tallies tallies = tallies_begin(database);
    size_t count = 0;
    while (query_next(&rows)) {
        AUTO_FACETS facets;
        struct terms terms;
        facets_read(&facets, database, query_int(&rows, 0), query_bytes(&rows, 1));
        facets_terms(&facets, &terms);
        tallies_add(&tallies, &facets);
        for (size_t i = 0; i < terms.count; i++)
            postings[count++] = (struct posting){terms.hashes[i], facets.seq - start};
        earliest = facets.time < earliest ? facets.time : earliest;
        latest = facets.time > latest ? facets.time : latest;
    }
    tallies_end(&tallies);
    store_postings(database, block, postings, count);
    database_run(database, "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", "iii", block, earliest, latest);
    mark_set(database, INDEXED, block + 1);
    return head >= start + 2 * INDEX_BLOCK_SIZE - 1;
}

/* Each of these two returns the nearest block that passes, or `beyond`. */

static int64_t block_in_time(struct database *database, const value_t *filter, int64_t block, int step,
                             int64_t beyond)
{
    AUTO_QUERY row = query_begin(
        database,
        step > 0 ? "SELECT block FROM blocks WHERE block >= ? AND latest >= ? AND earliest < ? ORDER BY block"
                 : "SELECT block FROM blocks WHERE block <= ? AND latest >= ? AND earliest < ? ORDER BY "
                   "block DESC",
        "iii", block, field_int(filter, "since", INT64_MIN), field_int(filter, "until", INT64_MAX));
    return query_next(&row) ? query_int(&row, 0) : beyond;
}

static int64_t block_with_term(struct database *database, int64_t term, int step, int64_t beyond,
                               struct candidates *found)
{
    AUTO_QUERY row = query_begin(
        database,
        step > 0 ? "SELECT block, places FROM postings WHERE term = ? AND block >= ? ORDER BY block"
                 : "SELECT block, places FROM postings WHERE term = ? AND block <= ? ORDER BY block DESC",
        "ii", term, found->block);
    if (!query_next(&row))
        return beyond;
    bool both[INDEX_BLOCK_SIZE] = {false};
    struct span places = query_bytes(&row, 1);
    for (size_t at = 0; at + 1 < places.size; at += 2) {
        size_t place = ((size_t)(unsigned char)places.data[at] << 8 | (unsigned char)places.data[at + 1]) %
                       INDEX_BLOCK_SIZE;
        both[place] = found->places[place];
    }
    memcpy(found->places, both, sizeof both);
    return query_int(&row, 0);
}

void index_find(struct database *database, const value_t *filter, int step, int64_t *effort,
                struct candidates *found)
{
    int64_t indexed = mark_get(database, INDEXED), beyond = step > 0 ? indexed : -1;
    struct terms terms;
    facets_terms_of_filter(filter, &terms);
    for (; *effort > 0; --*effort) {
        memset(found->places, true, sizeof found->places);
        if (found->block >= indexed || found->block < 0)
            return;
        int64_t next = found->block;
        for (size_t i = 0; i < terms.count && next == found->block; i++)
            next = block_with_term(database, terms.hashes[i], step, beyond, found);
        if (next == found->block && !memchr(found->places, true, sizeof found->places))
            next += step;
        if (next == found->block &&
            (next = block_in_time(database, filter, next, step, beyond)) == found->block)
            return;
        found->block = next;
    }
    memset(found->places, false, sizeof found->places);
}
