/* Counting the events that alert rules watch, in the windows that quotas have. */
#include "store/actions/quotas.h"
#include "store/actions/stops.h"
#include "store/audit/evidence.h"
#include "store/engine/operations.h"

/* Charges the counter, unless that would exceed it. */
static bool has_room(struct database *database, const value_t *quotas, int64_t number)
{
    AUTO_WRITER used = {0};
    struct quota_shortfall ignored;
    bool fits = quotas_check(database, quotas, &used, &ignored);
    if (fits)
        quotas_charge(database, quotas, number);
    return fits;
}

void operation_alerts_count(struct database *database, const value_t *input, struct writer *output)
{
    const value_t *alerts = field(input, "alerts");
    const char *family = field_text_or(input, "family", field_text(input, "session"));
    AUTO_QUERY action =
        query_begin(database, "SELECT number FROM actions WHERE id = ?", "t", field_text(input, "id"));
    int64_t number = query_next(&action) ? query_int(&action, 0) : 0;
    AUTO_WRITER stopped = {0};
    query_end(&action);
    write_array(&stopped);
    put_array(output, "raised");
    for (size_t i = 0; number && i < value_count(alerts); i++) {
        const value_t *alert = value_at(alerts, i);
        AUTO_WRITER data = {0};
        if (has_room(database, field(alert, "tolerated"), number))
            continue;
        bool stops = field_true(alert, "stop") && stops_add(database, "session", family, &stopped);
        if (!has_room(database, field(alert, "reported"), number) && !stops)
            continue;
        write_map(&data);
        put_text(&data, "action", field_text(input, "id"));
        put_fields(&data, input, "agent", "session", NULL);
        put_fields(&data, alert, "alert", "on", "count", "per", NULL);
        put_text(&data, "stopped", field_true(alert, "stop") ? family : NULL);
        evidence_append(database, "alert", writer_finish(&data));
        write_value(output, alert);
    }
    write_end(output);
    put_encoded(output, "stopped_sessions", writer_finish(&stopped));
}
