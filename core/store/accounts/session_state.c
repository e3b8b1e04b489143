/* A session's standing: the labels that it holds and the capabilities that it is narrowed to. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/reader.h"
#include "store/accounts/sessions.h"

#define MAX_LABELS_SIZE (8 * KIB)

/* Its columns are the labels and the grants. */
static struct query find_standing(struct database *database, const char *id)
{
    return query_begin(
        database,
        "SELECT family.labels, own.grants FROM sessions own JOIN sessions family ON family.id = own.family "
        "WHERE own.id = ? AND (own.expires IS NULL OR own.expires > ?)",
        "ti", id, clock_wall_ms());
}

void sessions_put_standing(struct database *database, const char *id, struct writer *output)
{
    AUTO_QUERY row = find_standing(database, id);
    if (!query_next(&row))
        return;
    put_map(output, "standing");
    put_text(output, "labels", query_text(&row, 0));
    put_text(output, "grants", query_text(&row, 1));
    write_end(output);
}

void operation_standing(struct database *database, const value_t *input, struct writer *output)
{
    sessions_put_standing(database, field_text(input, "session"), output);
}

bool sessions_refuse(struct database *database, const value_t *input, struct writer *output)
{
    const value_t *assumed = field(input, "standing");
    if (!assumed)
        return false;
    AUTO_QUERY row = find_standing(database, field_text(input, "session"));
    if (!query_next(&row)) {
        put_text(output, "stopped", "Your session has been closed or has expired.");
        return true;
    }
    if (span_equal(query_bytes(&row, 0), field_bytes(assumed, "labels")) &&
        span_equal(query_bytes(&row, 1), field_bytes(assumed, "grants")))
        return false;
    query_end(&row);
    put_bool(output, "outdated", true);
    sessions_put_standing(database, field_text(input, "session"), output);
    return true;
}

char *sessions_labels(struct database *database, const char *id)
{
    AUTO_QUERY row = find_standing(database, id);
    return query_next(&row) ? string_copy(query_text(&row, 0)) : NULL;
}

static bool holds(struct span labels, struct span label)
{
    while (labels.size > 0) {
        if (span_equal(reader_item(&labels, " "), label))
            return true;
    }
    return false;
}

void sessions_add_labels(struct database *database, const char *id, struct span labels)
{
    AUTO_FREE char *before = labels.size > 0 ? sessions_labels(database, id) : NULL;
    AUTO_BUFFER all = {0};
    if (!before)
        return;
    buffer_add(&all, span_of(before));
    while (labels.size > 0) {
        struct span label = reader_item(&labels, " ");
        if (label.size > 0 && !holds(buffer_span(&all), label))
            buffer_format(&all, "%.*s ", (int)label.size, label.data);
    }
    if (all.size > MAX_LABELS_SIZE)
        database_fail(database, "the session would hold too many labels");
    if (all.size > span_of(before).size)
        database_run(database,
                     "UPDATE sessions SET labels = ? WHERE id = (SELECT family FROM sessions WHERE id = ?)",
                     "tt", buffer_text(&all), id);
}
