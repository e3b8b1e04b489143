/* The operations on the people who approve. */
#include "store/engine/operations.h"

#include "base/clock.h"
#include "store/accounts/names.h"
#include "store/audit/evidence.h"

#define MAX_USERS 20000
#define MAX_GROUPS 64

static void record(struct database *database, const char *kind, const value_t *input)
{
    AUTO_WRITER data = {0};
    write_map(&data);
    put_text(&data, "user", field_text(input, "name"));
    put_fields(&data, input, "groups", "actor", NULL);
    evidence_append(database, kind, writer_finish(&data));
}

void operation_user_add(struct database *database, const value_t *input, struct writer *output)
{
    const char *name = names_check(database, input, "name", NAMES_MAX_SIZE);
    const value_t *groups = field(input, "groups");
    database_run(database, "DELETE FROM users WHERE name = ? AND token_hash IS NULL", "t", name);
    AUTO_QUERY count =
        query_begin(database, "SELECT count(*), sum(name = ? COLLATE NOCASE) FROM users", "t", name);
    if (query_next(&count) && query_int(&count, 1) > 0)
        database_refuse(database,
                        "the user %s exists already; to change their groups, revoke them and add them again",
                        name);
    if (!database->failed && (query_int(&count, 0) >= MAX_USERS || value_count(groups) > MAX_GROUPS))
        database_refuse(database, "a store holds at most %d users, each in at most %d groups", MAX_USERS,
                        MAX_GROUPS);
    struct digest hash = names_issue_token("lnu_", output);
    database_run(database, "INSERT INTO users VALUES (?, ?, ?)", "tbi", name, digest_span(&hash),
                 clock_wall_ms());
    for (size_t i = 0; i < value_count(groups); i++)
        database_run(database, "INSERT OR IGNORE INTO memberships VALUES (?, ?)", "tt", name,
                     names_check_text(database, value_text(value_at(groups, i)), "group", NAMES_MAX_SIZE));
    record(database, "user_add", input);
}

static void replace_token(struct database *database, const value_t *input, struct span hash, const char *kind)
{
    if (!database_run(
            database,
            "UPDATE users SET token_hash = nullif(?, x'') WHERE name = ? AND token_hash IS NOT NULL", "bt",
            hash, field_text(input, "name")))
        database_refuse(database, "there is no such active user; `lunette user list` shows them");
    record(database, kind, input);
}

void operation_user_rotate(struct database *database, const value_t *input, struct writer *output)
{
    struct digest hash = names_issue_token("lnu_", output);
    replace_token(database, input, digest_span(&hash), "user_rotate");
}

/* What they have approved, and has not run yet, no longer counts. */
void operation_user_revoke(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    const char *name = field_text(input, "name");
    replace_token(database, input, span_of(""), "user_revoke");
    database_run(database, "DELETE FROM memberships WHERE user = ?", "t", name);
    database_run(database, "DELETE FROM remembered WHERE user = ?", "t", name);
    database_run(database, "DELETE FROM votes WHERE user = ?", "t", name);
}

void operation_user_list(struct database *database, const value_t *input, struct writer *output)
{
    (void)input;
    AUTO_QUERY users = query_begin(database, "SELECT name, token_hash IS NULL FROM users ORDER BY name", "");
    put_array(output, "users");
    while (query_next(&users)) {
        AUTO_QUERY groups = query_begin(database, "SELECT name FROM memberships WHERE user = ? ORDER BY name",
                                        "t", query_text(&users, 0));
        write_map(output);
        put_text(output, "name", query_text(&users, 0));
        put_bool(output, "revoked", query_int(&users, 1));
        put_array(output, "groups");
        while (query_next(&groups))
            write_text(output, query_text(&groups, 0));
        write_end(output);
        write_end(output);
    }
}
