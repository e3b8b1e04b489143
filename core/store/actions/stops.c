#include "store/actions/stops.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/accounts/sessions.h"
#include "store/actions/approvals.h"
#include "store/audit/evidence.h"
#include "store/engine/operations.h"

#include <string.h>

bool stops_cover(struct database *database, const char *agent, const char *session)
{
    return database_number(database,
                           "SELECT 1 FROM stops WHERE kind = 'all' OR (kind = 'agent' AND name = ?) OR "
                           "(kind = 'session' AND instr((SELECT lineage FROM sessions WHERE id = ?), name))",
                           "tt", agent, session);
}

static void record(struct database *database, const char *kind, const value_t *input)
{
    AUTO_WRITER data = {0};
    write_map(&data);
    put_text(&data, "scope", field_text(input, "kind"));
    put_text(&data, field_text_or(input, "kind", ""), field_text(input, "name"));
    put_fields(&data, input, "actor", NULL);
    evidence_append(database, kind, writer_finish(&data));
}

/* A mistyped name must not look like a stop that holds. */
static void require_known(struct database *database, const char *kind, const char *name)
{
    AUTO_QUERY known = query_begin(database,
                                   "SELECT 1 WHERE CASE ?1 WHEN 'all' THEN ?2 = '' "
                                   "WHEN 'agent' THEN EXISTS (SELECT 1 FROM agents WHERE name = ?2) "
                                   "WHEN 'session' THEN EXISTS (SELECT 1 FROM sessions WHERE id = ?2) "
                                   "WHEN 'action' THEN EXISTS (SELECT 1 FROM actions WHERE id = ?2) END",
                                   "tt", kind, name);
    if (!query_next(&known))
        database_refuse(database, "there is no such %.16s, so nothing was changed", kind);
}

static void put_stops(struct database *database, struct writer *output)
{
    AUTO_QUERY rows =
        query_begin(database, "SELECT kind, name, since FROM stops ORDER BY since LIMIT 1000", "");
    put_array(output, "stops");
    while (query_next(&rows)) {
        write_map(output);
        put_text(output, "kind", query_text(&rows, 0));
        put_text(output, "name", query_text(&rows, 1));
        put_int(output, "since", query_int(&rows, 2));
        write_end(output);
    }
}

bool stops_add(struct database *database, const char *kind, const char *name, struct writer *sessions)
{
    static const char message[] = "An administrator, or an alert of theirs, stopped this action.";
    AUTO_WRITER found = {0};
    AUTO_DOCUMENT line = {0};
    write_array(&found);
    if (strcmp(kind, "session") == 0)
        sessions_write_subtree(database, name, &found);
    writer_decode(&found, &line);
    approvals_stop(database, kind, name, message);
    for (size_t i = 0; i < value_count(&line.root); i++) {
        approvals_stop(database, kind, value_text(value_at(&line.root, i)), message);
        write_value(sessions, value_at(&line.root, i));
    }
    return strcmp(kind, "action") != 0 &&
           database_run(database, "INSERT OR IGNORE INTO stops VALUES (?, ?, ?)", "tti", kind, name,
                        clock_wall_ms()) > 0;
}

void operation_stop(struct database *database, const value_t *input, struct writer *output)
{
    const char *kind = field_text_or(input, "kind", ""), *name = field_text_or(input, "name", "");
    require_known(database, kind, name);
    record(database, "halt", input);
    put_array(output, "stopped_sessions");
    stops_add(database, kind, name, output);
    write_end(output);
    put_stops(database, output);
}

void operation_resume(struct database *database, const value_t *input, struct writer *output)
{
    const char *kind = field_text_or(input, "kind", ""), *name = field_text_or(input, "name", "");
    require_known(database, kind, name);
    put_bool(output, "was_stopped",
             database_run(database, "DELETE FROM stops WHERE kind = ? AND name = ?", "tt", kind, name) > 0);
    record(database, "resume", input);
    put_stops(database, output);
}

void operation_stop_list(struct database *database, const value_t *input, struct writer *output)
{
    (void)input;
    put_stops(database, output);
}
