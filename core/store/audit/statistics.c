#include "store/audit/statistics.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/engine/cursors.h"
#include "store/engine/operations.h"

#include <stdio.h>
#include <string.h>

#define TALLIED "tallied"
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define MOST_NAMES 128
#define MOST_CAUGHT_UP ((int64_t)4096)

struct tally {
    char name[160];
    int64_t amount;
};

const int64_t store_duration_bounds[] = {1,    2,    5,    10,    25,    50,    100,    250, 500,
                                         1000, 2500, 5000, 10000, 30000, 60000, 300000, 0};

/* The period 0 is all time. */
static const struct {
    int64_t length;
    int64_t kept;
} periods[] = {{0, 0}, {MINUTE_MS, 2 * HOUR_MS}, {HOUR_MS, HOUR_MS * 24 * 32}};

static void flush(struct tallies *tallies)
{
    for (size_t period = 0; period < COUNT_OF(periods) && tallies->count > 0; period++) {
        int64_t length = periods[period].length, start = length ? tallies->minute / length * length : 0;
        for (size_t i = 0; i < tallies->count; i++)
            database_run(
                tallies->database,
                "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET amount = amount + ?4",
                "iiti", length, start, tallies->of_minute[i].name, tallies->of_minute[i].amount);
        database_run(tallies->database, "DELETE FROM tallies WHERE length = ? AND start < ?", "ii", length,
                     start - periods[period].kept);
    }
    tallies->count = 0;
}

static void add(struct tallies *tallies, const char *group, const char *member, int64_t amount)
{
    struct tally wanted = {0};
    size_t place = 0;
    snprintf(wanted.name, sizeof wanted.name, "%s%s%s", group, member ? " " : "", member ? member : "");
    if (tallies->count == MOST_NAMES)
        flush(tallies);
    while (place < tallies->count && strcmp(tallies->of_minute[place].name, wanted.name) != 0)
        place++;
    if (place == tallies->count)
        tallies->of_minute[tallies->count++] = wanted;
    tallies->of_minute[place].amount += amount;
}

static void add_duration(struct tallies *tallies, int64_t duration)
{
    const int64_t *bound = store_duration_bounds;
    char digits[24];
    while (*bound && duration > *bound)
        bound++;
    snprintf(digits, sizeof digits, "%lld", (long long)*bound);
    add(tallies, "duration", *bound ? digits : "more", 1);
    add(tallies, "duration_ms", NULL, duration);
}

/* An agent can make a capability's name up, and then the decision has no effect; names must stay few. */
static void add_call(struct tallies *tallies, const value_t *data)
{
    add(tallies, "decision", field_text(data, "decision"), 1);
    if (field(data, "effect"))
        add(tallies, "capability", field_text(data, "capability"), 1);
    if (field_is(data, "decision", "deny"))
        add(tallies, "code", field_text(data, "code"), 1);
}

static void add_outcome(struct tallies *tallies, const value_t *data)
{
    add(tallies, "outcome", field_text(data, "status"), 1);
    if (field_is(data, "status", "denied"))
        add(tallies, "code", field_text(data, "code"), 1);
    if (field(data, "duration_ms"))
        add_duration(tallies, field_int(data, "duration_ms", 0));
}

struct tallies tallies_begin(struct database *database)
{
    return (struct tallies){database, mark_get(database, TALLIED),
                            .of_minute = memory_new(MOST_NAMES * sizeof(struct tally))};
}

void tallies_add(struct tallies *tallies, const struct facets *record)
{
    if (record->seq <= tallies->seq)
        return;
    if (record->time / MINUTE_MS * MINUTE_MS != tallies->minute)
        flush(tallies);
    tallies->seq = record->seq;
    tallies->minute = record->time / MINUTE_MS * MINUTE_MS;
    if (field_is(record->data, "method", "decide"))
        add(tallies, "question", NULL, 1);
    else if (strcmp(record->kind, "decision") == 0)
        add_call(tallies, record->data);
    else if (strcmp(record->kind, "outcome") == 0)
        add_outcome(tallies, record->data);
    else if (strcmp(record->kind, "login_failed") == 0)
        add(tallies, record->kind, NULL, field_int(record->data, "count", 1));
}

void tallies_end(struct tallies *tallies)
{
    flush(tallies);
    mark_set(tallies->database, TALLIED, tallies->seq);
    free(tallies->of_minute);
}

/* Counts the records that no whole block holds yet. */
static void catch_up(struct database *database)
{
    struct tallies tallies = tallies_begin(database);
    AUTO_QUERY rows =
        query_begin(database, "SELECT seq, record FROM evidence WHERE seq > ? ORDER BY seq LIMIT ?", "ii",
                    tallies.seq, MOST_CAUGHT_UP);
    while (query_next(&rows)) {
        AUTO_FACETS facets;
        facets_read(&facets, database, query_int(&rows, 0), query_bytes(&rows, 1));
        tallies_add(&tallies, &facets);
    }
    tallies_end(&tallies);
}

void operation_tally(struct database *database, const value_t *input, struct writer *output)
{
    (void)input;
    (void)output;
    catch_up(database);
}

void operation_counts(struct database *database, const value_t *input, struct writer *output)
{
    int64_t step = field_int(input, "step", 0), current = -1;
    AUTO_QUERY rows =
        query_begin(database,
                    "SELECT start / ?3 * ?3 AS time, name, sum(amount) FROM tallies WHERE length = ?1 "
                    "AND start >= ?2 GROUP BY time, name ORDER BY time",
                    "iii", step < HOUR_MS ? step : HOUR_MS, field_int(input, "from", 0), step ? step : 1);
    put_fields(output, input, "from", "step", "count", NULL);
    AUTO_QUERY waiting = query_begin(database, "SELECT count(*) FROM approvals WHERE NOT is_approved", "");
    put_int(output, "pending", query_next(&waiting) ? query_int(&waiting, 0) : 0);
    put_array(output, "periods");
    while (query_next(&rows)) {
        for (int open = 0; current >= 0 && current != query_int(&rows, 0) && open < 2; open++)
            write_end(output);
        if (current != query_int(&rows, 0)) {
            write_map(output);
            put_int(output, "time", current = query_int(&rows, 0));
            put_map(output, "counts");
        }
        put_int(output, query_text(&rows, 1), query_int(&rows, 2));
    }
}
