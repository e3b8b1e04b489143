/* The operations on the notices that tell people of a pending action, which go with its approval, or of an
 * alert. */
#include "store/engine/operations.h"

#include "base/clock.h"
#include "store/accounts/names.h"
#include "store/audit/evidence.h"

#define LONGEST_PAUSE_MS (300 * SECOND_MS)
#define MOST_NOTICES 100000
/* About a day of them. */
#define MOST_ATTEMPTS 300

void operation_notices_put(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    const value_t *orders = field(input, "orders");
    for (size_t i = 0; i < value_count(orders); i++)
        database_run(database,
                     "INSERT INTO notices SELECT number, ?1 + ?2, ?3, 0, ?4 FROM actions WHERE id = ?5 "
                     "AND (?1 > 0 OR number IN (SELECT action FROM approvals)) AND (SELECT count(*) FROM "
                     "notices) < ?6",
                     "iiibti", field_int(input, "first", 0), (int64_t)i, clock_wall_ms(),
                     value_bytes(value_at(orders, i)), field_text(input, "id"), (int64_t)MOST_NOTICES);
}

/* A time far ahead is from before the clock was set back. */
void operation_notices_take(struct database *database, const value_t *input, struct writer *output)
{
    AUTO_QUERY due = query_begin(database,
                                 "SELECT rowid, envelope FROM notices WHERE next_try <= ?1 OR next_try > ?1 "
                                 "+ ?2 ORDER BY attempts, next_try",
                                 "ii", clock_wall_ms(), (int64_t)LONGEST_PAUSE_MS);
    put_array(output, "orders");
    for (int64_t left = field_int(input, "most", 0); left > 0 && query_next(&due);) {
        AUTO_DOCUMENT order = {0};
        struct error ignored;
        document_decode(&order, query_bytes(&due, 1), &ignored);
        const char *notifier = field_text_or(field(&order.root, "notifies"), "notifier", "");
        if (names_lists(field(input, "busy_notifiers"), notifier))
            continue;
        write_map(output);
        put_binary(output, "order", query_bytes(&due, 1));
        put_text(output, "notifier", notifier);
        write_end(output);
        database_run(database, "UPDATE notices SET next_try = NULL WHERE rowid = ?", "i", query_int(&due, 0));
        left--;
    }
    write_end(output);
    put_bool(output, "any_left",
             database_number(database, "SELECT 1 FROM notices WHERE next_try IS NOT NULL", ""));
}

/* Of the failures, only the first is evidence. */
void operation_notice_settle(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    AUTO_QUERY row = query_begin(database,
                                 "SELECT notices.rowid, attempts + 1 FROM notices JOIN actions ON number = "
                                 "action WHERE id = ? AND position = ?",
                                 "ti", field_text(input, "id"), field_int(input, "position", 0));
    bool is_wanted = query_next(&row);
    int64_t place = is_wanted ? query_int(&row, 0) : 0, attempts = is_wanted ? query_int(&row, 1) : 1;
    query_end(&row);
    if (field(input, "failure") && attempts < MOST_ATTEMPTS)
        database_run(
            database, "UPDATE notices SET attempts = ?, next_try = ? WHERE rowid = ?", "iii", attempts,
            clock_wall_ms() + (attempts < 10 ? SECOND_MS << (attempts - 1) : LONGEST_PAUSE_MS), place);
    else
        database_run(database, "DELETE FROM notices WHERE rowid = ?", "i", place);
    if (field(input, "failure") && attempts > 1)
        return;
    AUTO_WRITER data = {0};
    write_map(&data);
    put_text(&data, "action", field_text(input, "id"));
    put_text(&data, "status", field(input, "failure") ? "failed" : "sent");
    put_fields(&data, input, "notifier", "failure", NULL);
    evidence_append(database, "notice", writer_finish(&data));
}
