#include "store/actions/approvals.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/accounts/sessions.h"
#include "store/actions/actions.h"
#include "store/actions/quotas.h"
#include "store/actions/stops.h"
#include "store/actions/workflows.h"
#include "store/audit/evidence.h"
#include "store/engine/operations.h"
#include "store/engine/space.h"

#include <stdio.h>
#include <string.h>

#define MOST_PER_AGENT 100
#define MOST_IN_ALL 5000
#define SWEEP_PAGE 16

bool approvals_find(struct database *database, const char *id, struct waiting *waiting)
{
    AUTO_QUERY row = query_begin(database,
                                 "SELECT number, is_approved, expires, terms FROM approvals JOIN actions ON "
                                 "number = action WHERE id = ?",
                                 "t", id);
    struct error ignored;
    if (!query_next(&row))
        return false;
    *waiting = (struct waiting){query_int(&row, 0), "", query_int(&row, 1), query_int(&row, 2)};
    snprintf(waiting->id, sizeof waiting->id, "%s", id);
    if (document_decode(&waiting->terms, query_bytes(&row, 3), &ignored) < 0)
        database_fail(database, "the terms of the approval %s are damaged", id);
    return !database->failed;
}

void waiting_free(struct waiting *waiting)
{
    document_free(&waiting->terms);
}

bool approvals_have_room(struct database *database, const value_t *input, struct writer *output)
{
    AUTO_QUERY census = query_begin(database, "SELECT count(*), sum(agent = ?) FROM approvals", "t",
                                    field_text(input, "agent"));
    bool has_room =
        query_next(&census) && query_int(&census, 0) < MOST_IN_ALL && query_int(&census, 1) < MOST_PER_AGENT;
    if (!has_room)
        put_text(output, "overloaded",
                 "Too many calls are waiting for approval; wait for some, or cancel them.");
    return has_room;
}

void approvals_open(struct database *database, const value_t *input, int64_t number, struct writer *output)
{
    AUTO_WRITER terms = {0};
    AUTO_WAITING waiting = {number};
    const value_t *pending = field(input, "pending");
    write_value(&terms, field(pending, "terms"));
    document_copy(&waiting.terms, field(pending, "terms"));
    bool is_approved = approvals_are_met(database, &waiting, field(&waiting.terms.root, "asks"), NULL);
    database_run(database, "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?)", "itiibb", number,
                 field_text(input, "agent"), (int64_t)is_approved, field_int(pending, "expires", 0),
                 writer_finish(&terms), field_bytes(pending, "call"));
    put_bool(output, "approved", is_approved);
}

bool approvals_may_count(struct database *database, const struct waiting *waiting, const value_t *ask,
                         const char *user)
{
    const value_t *caller = field(&waiting->terms.root, "caller"), *groups = field(ask, "approvers");
    AUTO_QUERY barred = query_begin(
        database,
        "SELECT 1 FROM agents WHERE name = ?1 AND (owner = ?2 COLLATE NOCASE OR ?3 = ?2 COLLATE NOCASE)",
        "ttt", field_text(caller, "agent"), user, field_text(caller, "on_behalf_of"));
    if (query_next(&barred))
        return false;
    for (size_t i = 0; i < value_count(groups); i++) {
        AUTO_QUERY member = query_begin(database, "SELECT 1 FROM memberships WHERE user = ? AND name = ?",
                                        "tt", user, value_text(value_at(groups, i)));
        if (query_next(&member))
            return true;
    }
    return false;
}

/* A remembered approval counts only for the rule that it was given for, and only as long as that rule now
 * permits. */
static int64_t count_approvals(struct database *database, const struct waiting *waiting, const value_t *ask,
                               struct writer *names)
{
    int64_t count = 0, now = clock_wall_ms(),
            longest_ms = (int64_t)(value_number(field(ask, "remember"), 0) * SECOND_MS);
    AUTO_QUERY people =
        query_begin(database,
                    "SELECT user FROM votes WHERE action = ?1 UNION SELECT user FROM remembered "
                    "WHERE subject = ?2 AND rule = ?3 AND expires > ?4 AND ?5 > 0 AND given > ?4 - ?5",
                    "ibtii", waiting->number, field_bytes(&waiting->terms.root, "subject"),
                    field_text(ask, "name"), now, longest_ms);
    write_array(names);
    while (query_next(&people)) {
        if (!approvals_may_count(database, waiting, ask, query_text(&people, 0)))
            continue;
        write_text(names, query_text(&people, 0));
        count++;
    }
    return count;
}

bool approvals_are_met(struct database *database, const struct waiting *waiting, const value_t *asks,
                       struct writer *tally)
{
    AUTO_WRITER unwanted = {0};
    bool are_met = true;
    tally = tally ? tally : &unwanted;
    write_array(tally);
    for (size_t i = 0; i < value_count(asks); i++) {
        AUTO_WRITER names = {0};
        are_met &= count_approvals(database, waiting, value_at(asks, i), &names) >=
                   field_int(value_at(asks, i), "quorum", INT64_MAX);
        write_map(tally);
        put_all_fields(tally, value_at(asks, i));
        put_encoded(tally, "approved_by", writer_finish(&names));
        write_end(tally);
    }
    write_end(tally);
    return are_met && !database->failed;
}

void approvals_forget(struct database *database, int64_t number)
{
    if (!database_run(database, "DELETE FROM approvals WHERE action = ?", "i", number))
        return;
    database->has_erased = true;
    database_run(database, "DELETE FROM votes WHERE action = ?", "i", number);
    database_run(database, "DELETE FROM notices WHERE action = ?", "i", number);
}

void approvals_end(struct database *database, const struct waiting *waiting, const char *status,
                   const char *code, const char *message)
{
    actions_end_unrun(database, waiting->id, status, code, message);
}

/* Returns false when there is none. */
static bool stop_one(struct database *database, const char *kind, const char *name, const char *message)
{
    AUTO_QUERY row =
        query_begin(database,
                    "SELECT id FROM approvals JOIN actions ON number = action WHERE ?1 = 'all' OR "
                    "?2 = CASE ?1 WHEN 'agent' THEN agent WHEN 'session' THEN session ELSE id END LIMIT 1",
                    "tt", kind, name);
    AUTO_FREE char *id = query_take_text(&row);
    if (id)
        actions_end_unrun(database, id, "denied", "stopped", message);
    return id != NULL;
}

void approvals_stop(struct database *database, const char *kind, const char *name, const char *message)
{
    workflows_stop(database, kind, name, message);
    while (stop_one(database, kind, name, message))
        continue;
}

static bool expire_one(struct database *database)
{
    AUTO_QUERY row = query_begin(
        database, "SELECT id FROM approvals JOIN actions ON number = action WHERE expires <= ? LIMIT 1", "i",
        clock_wall_ms());
    AUTO_FREE char *id = query_take_text(&row);
    if (id)
        actions_end_unrun(database, id, "denied", "approval_expired",
                          "This call was not approved and started in time, so it never ran; ask again if it "
                          "is still needed.");
    return id != NULL;
}

void operation_approvals_sweep(struct database *database, const value_t *input, struct writer *output)
{
    (void)input;
    while (expire_one(database))
        continue;
    AUTO_QUERY next = query_begin(database, "SELECT min(expires) FROM approvals", "");
    put_int(output, "next_expiry", query_next(&next) ? query_int(&next, 0) : 0);
    /* The agents in turn, since the calls of one whose queue is full come back until it has room. */
    AUTO_QUERY approved =
        query_begin(database,
                    "SELECT id, terms, call FROM approvals JOIN actions ON number = action "
                    "WHERE action IN (SELECT action FROM approvals WHERE is_approved ORDER BY "
                    "row_number() OVER (PARTITION BY agent ORDER BY action), action LIMIT ?) ORDER BY action",
                    "i", (int64_t)SWEEP_PAGE);
    put_array(output, "approved");
    while (output->bytes.size < 16 * MIB && query_next(&approved)) {
        write_map(output);
        put_text(output, "id", query_text(&approved, 0));
        put_binary(output, "terms", query_bytes(&approved, 1));
        put_binary(output, "call", query_bytes(&approved, 2));
        AUTO_WAITING waiting = {0};
        approvals_find(database, query_text(&approved, 0), &waiting);
        write_text(output, "asks");
        approvals_are_met(database, &waiting, field(&waiting.terms.root, "asks"), output);
        write_end(output);
    }
}

void operation_approval_admit(struct database *database, const value_t *input, struct writer *output)
{
    AUTO_WAITING waiting = {0};
    AUTO_WRITER tally = {0};
    AUTO_WRITER used = {0};
    if (!approvals_find(database, field_text(input, "id"), &waiting) || !waiting.is_approved) {
        put_text(output, "existing", field_text(input, "id"));
    } else if (sessions_refuse(database, input, output)) {
        return;
    } else if (field(input, "ending")) {
        const value_t *ending = field(input, "ending");
        approvals_end(database, &waiting, field_text(ending, "status"), field_text(ending, "code"),
                      field_text(ending, "message"));
        put_text(output, "existing", waiting.id);
    } else if (!span_equal(field_bytes(input, "digest"), field_bytes(&waiting.terms.root, "digest"))) {
        put_text(output, "stale",
                 "The call would now do something other than what was approved, so it never ran; ask again.");
    } else if (!approvals_are_met(database, &waiting, field(input, "asks"), &tally)) {
        put_text(output, "stale",
                 "The call now needs an approval that it does not have, so it never ran; ask again.");
    } else if (room_require(database) && !stops_refuse(database, input, output) &&
               !workflows_refuse(database, input, output) &&
               quotas_check(database, field(input, "quotas"), &used, output)) {
        AUTO_WRITER data = {0};
        write_map(&data);
        put_text(&data, "action", waiting.id);
        put_all_fields(&data, field(input, "data"));
        put_encoded(&data, "asks", writer_finish(&tally));
        put_encoded(&data, "used", writer_finish(&used));
        int64_t seq = evidence_append(database, "admission", writer_finish(&data));
        database_run(database, "INSERT INTO approval_records VALUES (?, ?)", "ii", waiting.number, seq);
        actions_start(database, input, waiting.number, output);
        actions_renew_key(database, waiting.number);
        approvals_forget(database, waiting.number);
        evidence_put_receipt(database, seq, output);
    }
}

void operation_approval_withdraw(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    AUTO_WAITING waiting = {0};
    static const char message[] = "The action was cancelled by its caller.";
    AUTO_QUERY own = query_begin(database, "SELECT 1 FROM actions WHERE id = ? AND session = ?", "tt",
                                 field_text(input, "id"), field_text(input, "session"));
    if (!query_next(&own))
        return;
    query_end(&own);
    workflows_stop(database, "action", field_text(input, "id"), message);
    if (approvals_find(database, field_text(input, "id"), &waiting))
        approvals_end(database, &waiting, "failed", "cancelled", message);
}
