#include "store/audit/payloads.h"

#include "store/engine/space.h"

/* What deleting a row costs beside its data, as a size. */
#define ROW_COST 1024

void payload_put(struct database *database, int64_t action, const char *name, int64_t part, struct span data)
{
    /* SQLite takes a blob without an address for NULL. */
    database_run(database, "INSERT INTO payloads VALUES (?, ?, ?, ?)", "itib", action, name, part,
                 data.size > 0 ? data : span_of(""));
    space_spend(database, data.size);
}

struct query payload_parts(struct database *database, int64_t action, const char *name)
{
    return query_begin(
        database,
        "SELECT data FROM payloads WHERE action = ?1 AND name = ?2 AND EXISTS (SELECT 1 FROM "
        "payloads WHERE action = ?1 AND name = ?2 AND part = 0) AND EXISTS (SELECT 1 FROM actions "
        "WHERE number = ?1 AND erasure IS NULL) ORDER BY part",
        "it", action, name);
}

bool payload_read(struct database *database, int64_t action, const char *name, struct buffer *content)
{
    if (database->read_allowance > 0 &&
        !database_may_read(
            database,
            database_number(database, "SELECT sum(length(data)) FROM payloads WHERE action = ? AND name = ?",
                            "it", action, name)))
        return false;
    AUTO_QUERY parts = payload_parts(database, action, name);
    bool exists = false;
    for (; query_next(&parts); exists = true)
        buffer_add(content, query_bytes(&parts, 0));
    return exists && !database->failed;
}

void payload_get(struct database *database, int64_t action, const char *name, struct document *document)
{
    AUTO_BUFFER content = {0};
    struct error ignored;
    if (payload_read(database, action, name, &content) &&
        document_decode(document, buffer_span(&content), &ignored) < 0)
        database_fail(database, "a payload is damaged; run `lunette audit verify`");
}

/* Its columns are the row's id and the part's size. */
static struct query all_parts(struct database *database, int64_t action, bool except_request)
{
    return query_begin(
        database,
        "SELECT rowid, length(data) FROM payloads WHERE action = ? AND NOT (? AND name = 'request')", "ii",
        action, (int64_t)except_request);
}

int64_t payloads_size(struct database *database, int64_t action, bool except_request, int64_t enough)
{
    AUTO_QUERY parts = all_parts(database, action, except_request);
    int64_t size = 0;
    while (size <= enough && query_next(&parts))
        size += query_int(&parts, 1);
    return size;
}

bool payloads_delete(struct database *database, int64_t action, bool except_request, int64_t *budget)
{
    for (;;) {
        AUTO_QUERY parts = all_parts(database, action, except_request);
        if (!query_next(&parts))
            return true;
        if (*budget <= 0)
            return false;
        int64_t row = query_int(&parts, 0);
        *budget -= query_int(&parts, 1) + ROW_COST;
        query_end(&parts);
        database_run(database, "DELETE FROM payloads WHERE rowid = ?", "i", row);
        database->has_erased = true;
    }
}
