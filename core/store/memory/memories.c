#include "store/memory/memories.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/reader.h"
#include "crypto/seal.h"
#include "store/accounts/sessions.h"

#include <string.h>

#define PAGE_SIZE MIB
/* An entry's size counts its share of the index of words, whose rows are what takes the time. */
#define SWEEP_SIZE ((int64_t)(64 * KIB))
#define ENTRY_COST 256

/* One operation. `job` is the job's `memory`. */
struct visit {
    struct namespace space;
    const char *session;
    const value_t *job;
    struct writer *result;
};

/* From the caller alone, so that no policy can name another's. */
static char *name_of(const value_t *input)
{
    const value_t *job = field(input, "memory");
    if (field_is(job, "namespace", "person"))
        return string_format("person %s %s %s", field_text_or(input, "environment", ""),
                             field_text_or(input, "team", ""), field_text_or(input, "on_behalf_of", ""));
    const char *kind = field_is(job, "namespace", "agent") ? "agent" : "session";
    return string_format("%s %s", kind, field_text_or(input, kind, ""));
}

/* One that does not exist has the number 0, and nothing in it. */
static struct namespace find_namespace(struct database *database, const char *name, bool creates)
{
    struct namespace space = {database, 0, crypto_random_key()};
    if (creates)
        database_run(database, "INSERT OR IGNORE INTO namespaces (name, key) VALUES (?, ?)", "tb", name,
                     digest_span(&space.key));
    AUTO_QUERY row = query_begin(database, "SELECT number, key FROM namespaces WHERE name = ?", "t", name);
    if (query_next(&row) && digest_from(&space.key, query_bytes(&row, 1)))
        space.number = query_int(&row, 0);
    return space;
}

static void open_value(const struct namespace *space, const char *key, struct span sealed,
                       struct buffer *value)
{
    if (!seal_open_with(&space->key, key, sealed, value))
        database_fail(space->database, "a remembered value is damaged");
}

static bool remove_entry(const struct namespace *space, const char *key)
{
    AUTO_BUFFER value = {0};
    AUTO_QUERY row = query_begin(
        space->database, "DELETE FROM memories WHERE namespace = ? AND key = ? RETURNING entry, size, sealed",
        "it", space->number, key);
    if (!query_next(&row))
        return false;
    int64_t entry = query_int(&row, 0), size = query_int(&row, 1);
    /* A damaged value must still be removable. */
    seal_open_with(&space->key, key, query_bytes(&row, 2), &value);
    query_end(&row);
    words_index(space, entry, buffer_span(&value), false);
    database_run(space->database,
                 "UPDATE namespaces SET entries = entries - 1, size = size - ? WHERE number = ?", "ii", size,
                 space->number);
    return space->database->has_erased = true;
}

/* Returns the new entry's number, or 0 if it has no room. */
static int64_t make_room(const struct visit *visit, const char *key, int64_t size)
{
    AUTO_QUERY row =
        query_begin(visit->space.database,
                    "SELECT serial + 1, entries + (entry IS NULL), namespaces.size - coalesce(memories.size, "
                    "0) FROM namespaces "
                    "LEFT JOIN memories ON namespace = number AND memories.key = ? WHERE number = ?",
                    "ti", key, visit->space.number);
    bool fits = query_next(&row) && query_int(&row, 1) <= field_int(visit->job, "max_entries", 0) &&
                query_int(&row, 2) + size <= field_int(visit->job, "max_size", 0);
    return fits ? query_int(&row, 0) : 0;
}

/* Returns false if it has no room. */
static bool put(const struct visit *visit, const char *labels)
{
    const struct namespace *space = &visit->space;
    const char *key = field_text_or(visit->job, "key", "");
    struct span value = field_bytes(visit->job, "value");
    int64_t size = (int64_t)(strlen(key) + value.size) + words_size(value),
            entry = make_room(visit, key, size);
    int64_t ttl_ms = (int64_t)(value_number(field(visit->job, "ttl"), 0) * SECOND_MS);
    AUTO_BUFFER sealed = {0};
    if (!entry)
        return false;
    put_bool(visit->result, "replaced", remove_entry(space, key));
    seal_with(&space->key, key, value, &sealed);
    database_run(space->database, "INSERT INTO memories VALUES (?, ?, ?, ?, nullif(?, 0), ?, ?)", "itiiitb",
                 space->number, key, entry, size, ttl_ms ? clock_wall_ms() + ttl_ms : 0, labels,
                 buffer_span(&sealed));
    words_index(space, entry, value, true);
    database_run(space->database,
                 "UPDATE namespaces SET entries = entries + 1, size = size + ?, serial = ? WHERE number = ?",
                 "iii", size, entry, space->number);
    return true;
}

/* `row` has the columns key, labels, sealed and expires. Whoever sees even the key takes its labels on. */
static void reveal(const struct visit *visit, const struct query *row, bool with_value)
{
    AUTO_BUFFER value = {0};
    session_state_add_labels(visit->space.database, visit->session, query_bytes(row, 1));
    put_text(visit->result, "key", query_text(row, 0));
    if (query_int(row, 3))
        put_int(visit->result, "expires", query_int(row, 3) / SECOND_MS);
    if (!with_value)
        return;
    open_value(&visit->space, query_text(row, 0), query_bytes(row, 2), &value);
    put_string(visit->result, "value", buffer_span(&value));
}

static void get(const struct visit *visit, bool deletes)
{
    const char *key = field_text(visit->job, "key");
    AUTO_QUERY row =
        query_begin(visit->space.database,
                    "SELECT key, labels, sealed, expires FROM memories WHERE namespace = ? AND key = ? "
                    "AND (expires IS NULL OR expires > ?)",
                    "iti", visit->space.number, key, clock_wall_ms());
    bool is_found = query_next(&row);
    if (is_found)
        reveal(visit, &row, !deletes);
    query_end(&row);
    if (deletes)
        put_bool(visit->result, "deleted", remove_entry(&visit->space, key) && is_found);
}

static bool page_is_full(const struct visit *visit, int64_t count)
{
    return count == field_int(visit->job, "limit", 0) || visit->result->bytes.size > PAGE_SIZE;
}

static void list(const struct visit *visit, bool with_values)
{
    const char *prefix = field_text_or(visit->job, "prefix", ""),
               *from = field_text_or(visit->job, "from", "");
    AUTO_FREE char *beyond = string_format("%s\xFF", prefix);
    AUTO_QUERY rows = query_begin(
        visit->space.database,
        "SELECT key, labels, sealed, expires FROM memories WHERE namespace = ? AND key >= ? "
        "AND key < ? AND (expires IS NULL OR expires > ?) ORDER BY key",
        "itti", visit->space.number, strcmp(from, prefix) > 0 ? from : prefix, beyond, clock_wall_ms());
    bool has_more;
    put_array(visit->result, "entries");
    for (int64_t count = 0; (has_more = query_next(&rows)) && !page_is_full(visit, count); count++) {
        write_map(visit->result);
        reveal(visit, &rows, with_values);
        write_end(visit->result);
    }
    write_end(visit->result);
    if (!has_more)
        return;
    session_state_add_labels(visit->space.database, visit->session, query_bytes(&rows, 1));
    put_text(visit->result, "next", query_text(&rows, 0));
}

static void search(const struct visit *visit)
{
    struct word_search words;
    uint64_t from;
    int64_t entry = span_to_number(field_bytes(visit->job, "from"), 10, &from) ? (int64_t)from : INT64_MAX;
    words_begin_search(&visit->space, field_bytes(visit->job, "words"), &words);
    put_array(visit->result, "entries");
    for (int64_t count = 0; words_find(&visit->space, &words, &entry) && !page_is_full(visit, count);
         entry--) {
        AUTO_QUERY row = query_begin(
            visit->space.database,
            "SELECT key, labels, sealed, expires FROM memories WHERE namespace = ?1 AND entry = ?2 "
            "AND substr(key, 1, length(?3)) = ?3 AND (expires IS NULL OR expires > ?4)",
            "iiti", visit->space.number, entry, field_text_or(visit->job, "prefix", ""), clock_wall_ms());
        if (!query_next(&row))
            continue;
        write_map(visit->result);
        reveal(visit, &row, true);
        write_end(visit->result);
        count++;
    }
    write_end(visit->result);
    AUTO_FREE char *next = entry > 0 ? string_format("%lld", (long long)entry) : NULL;
    put_text(visit->result, "next", next);
}

void operation_memory(struct database *database, const value_t *input, struct writer *output)
{
    AUTO_WRITER result = {0};
    AUTO_FREE char *name = name_of(input);
    AUTO_FREE char *labels = session_state_labels(database, field_text(input, "session"));
    const value_t *job = field(input, "memory");
    if (!labels) {
        put_text(output, "stopped", SESSION_IS_OVER);
        return;
    }
    struct visit visit = {find_namespace(database, name, field_is(job, "op", "put")),
                          field_text(input, "session"), job, &result};
    write_map(&result);
    if (field_is(job, "op", "put"))
        put_bool(output, "is_full", !put(&visit, labels));
    else if (field_is(job, "op", "get") || field_is(job, "op", "delete"))
        get(&visit, field_is(job, "op", "delete"));
    else if (field(job, "words"))
        search(&visit);
    else
        list(&visit, field_is(job, "op", "search"));
    put_encoded(output, "result", writer_finish(&result));
    put_bool(output, "has_erased", database->has_erased);
    session_state_put(database, visit.session, output);
}

void memories_drop(struct database *database, const char *kind, const char *name)
{
    database->has_erased |=
        database_run(database, "UPDATE namespaces SET name = NULL, key = NULL WHERE name = ? || ' ' || ?",
                     "tt", kind, name) > 0;
}

/* Returns what it has cost, or 0 when there is none. */
static int64_t expire_one(struct database *database)
{
    AUTO_QUERY row = query_begin(database,
                                 "SELECT number, namespaces.key, memories.key, memories.size FROM memories "
                                 "JOIN namespaces ON number = namespace "
                                 "WHERE expires <= ? LIMIT 1",
                                 "i", clock_wall_ms());
    if (!query_next(&row))
        return 0;
    int64_t cost = ENTRY_COST + query_int(&row, 3);
    struct namespace space = {database, query_int(&row, 0)};
    AUTO_FREE char *key = string_copy(query_text(&row, 2));
    digest_from(&space.key, query_bytes(&row, 1));
    query_end(&row);
    return remove_entry(&space, key) ? cost : 0;
}

/* Returns false when there is none. */
static bool clear_dropped(struct database *database)
{
    AUTO_QUERY row = query_begin(database, "SELECT number FROM namespaces WHERE name IS NULL LIMIT 1", "");
    int64_t number = query_next(&row) ? query_int(&row, 0) : 0;
    query_end(&row);
    int removed =
        database_run(
            database,
            "DELETE FROM memories WHERE rowid IN (SELECT rowid FROM memories WHERE namespace = ? LIMIT 32)",
            "i", number) +
        database_run(database,
                     "DELETE FROM memory_words WHERE namespace = ?1 AND (word, entry) IN "
                     "(SELECT word, entry FROM memory_words WHERE namespace = ?1 LIMIT 2000)",
                     "i", number);
    if (removed == 0)
        database_run(database, "DELETE FROM namespaces WHERE number = ?", "i", number);
    database->has_erased |= removed > 0;
    return number != 0;
}

int64_t memories_sweep(struct database *database)
{
    for (int64_t left = SWEEP_SIZE, cost = 1; left > 0 && cost > 0; left -= cost)
        cost = expire_one(database);
    if (clear_dropped(database))
        return clock_wall_ms();
    AUTO_QUERY first =
        query_begin(database, "SELECT min(expires) FROM memories WHERE expires IS NOT NULL", "");
    return query_next(&first) && query_int(&first, 0) ? query_int(&first, 0) : INT64_MAX;
}
