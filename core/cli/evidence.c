/* lunette log, show and audit verify */
#include "base/memory.h"
#include "cli/admin.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/review.h"
#include "rpc/json.h"
#include "store/verify.h"

#include <stdio.h>
#include <string.h>

static void print_fields(const value_t *record, const char *const *keys)
{
    for (; *keys; keys++) {
        if (field(record, *keys)) {
            putchar(' ');
            display_field(record, *keys);
        }
    }
}

static void print_record(const value_t *record)
{
    static const char *const keys[] = {"action",     "agent",      "user",    "notifier", "alert",
                                       "capability", "credential", "secret",  "target",   "decision",
                                       "status",     "code",       "version", NULL};
    printf("%5lld ", (long long)field_int(record, "seq", 0));
    display_time(field_int(record, "time", 0));
    printf(" %-8s", field_is(record, "method", "decide") ? "question" : field_text_or(record, "kind", ""));
    print_fields(record, keys);
    if (field_is(record, "kind", "policy"))
        printf(" %.12s", field_text_or(record, "revision", ""));
    if (strncmp(field_text_or(record, "kind", ""), "session_", strlen("session_")) == 0)
        print_fields(record, (const char *const[]){"session", NULL});
    if (field(record, "actor"))
        printf(" (%s)", field_text_or(record, "actor", ""));
    putchar('\n');
}

static enum exit_status list_records(const struct invocation *invocation)
{
    AUTO_ADMIN admin = {0};
    struct error error;
    int64_t last = 0;
    if (option_number(invocation, "last", 1, INT32_MAX, &last, &error) < 0)
        return command_misused(invocation->command, &error);
    if (admin_open(&admin, invocation, ADMIN_READ, &error) < 0)
        return command_failed(&error);
    for (int64_t after = 0, printed = 0; !ferror(stdout);) {
        AUTO_WRITER parameters = {0};
        AUTO_DOCUMENT page = {0};
        write_map(&parameters);
        put_int(&parameters, last && !after ? "last" : "after", last && !after ? last : after);
        if (admin_call(&admin, "log", &parameters, &page, &error) < 0)
            return command_failed(&error);
        const value_t *records = field(&page.root, "records");
        for (size_t i = 0; i < value_count(records) && (!last || printed < last); i++, printed++) {
            (invocation->json ? json_print : print_record)(value_at(records, i));
            after = field_int(value_at(records, i), "seq", 0);
        }
        if (value_count(records) == 0 || (last && printed == last))
            break;
    }
    return EXIT_DONE;
}

static void print_decision(const value_t *decision, const value_t *request)
{
    display_label("caller");
    printf("%s (team %s, environment %s) at ", field_text_or(decision, "agent", ""),
           field_text_or(decision, "team", ""), field_text_or(decision, "environment", ""));
    display_time(field_int(decision, "time", 0));
    putchar('\n');
    display_row("session", field(decision, "session"));
    display_row("acting for", field(decision, "on_behalf_of"));
    display_row("step of", field(decision, "parent"));
    display_row("labels", field(request, "labels"));
    display_row("capability", field(decision, "capability"));
    display_row("arguments", field(request, "args"));
    display_row("intent", field(request, "intent"));
    display_row("correlation", field(decision, "correlation_id"));
    display_label("decision");
    printf("%s, under revision %.12s%s\n", field_text_or(decision, "decision", ""),
           field_text_or(decision, "revision", ""),
           field_is(decision, "method", "decide") ? " (only asked; nothing ran)" : "");
    const value_t *rules = field(decision, "rules");
    for (size_t i = 0; i < value_count(rules); i++) {
        display_label("rule");
        display_field(value_at(rules, i), "kind");
        print_fields(value_at(rules, i), (const char *const[]){"name", "at", NULL});
        putchar('\n');
    }
    display_row("error", field(request, "policy_failure"));
}

static void print_job(const value_t *job, const value_t *decision)
{
    display_row("command", field(job, "argv"));
    display_row("request", field(job, "request"));
    display_row("tool", field(job, "mcp"));
    display_row("memory", field(job, "memory"));
    display_row("variables", field(job, "env"));
    if (field(job, "workspace")) {
        display_label("workspace");
        display_field(job, "workspace");
        printf(" (%s)\n", field_text_or(job, "mode", field_true(job, "reversed") ? "rollback" : "apply"));
    }
    display_row("base", field(job, "base"));
    display_row("applies", field(job, "apply"));
    display_row("mounts", field(job, "mounts"));
    for (size_t i = 0; !field(job, "request") && i < value_count(field(job, "egress")); i++)
        display_row("granted", value_at(field(job, "egress"), i));
    display_row("limits", field(job, "limits"));
    display_row("limits by", field(decision, "limits_by"));
}

static void print_outcome(const value_t *result, const value_t *outcome, const char *unended)
{
    display_label("status");
    fputs(result ? field_text_or(result, "status", "not run") : unended, stdout);
    print_fields(result, (const char *const[]){"code", NULL});
    if (field(outcome, "duration_ms"))
        printf(", after %lld ms", (long long)field_int(outcome, "duration_ms", 0));
    putchar('\n');
    display_row("message", field(result, "message"));
    display_row("result", field(result, "result"));
    display_block("stdout", field_bytes(result, "stdout"));
    display_block("stderr", field_bytes(result, "stderr"));
    for (size_t i = 0; i < value_count(field(result, "artifacts")); i++)
        display_row("artifact", value_at(field(result, "artifacts"), i));
    review_print_change(field(result, "change"));
    display_row("redactions", field(outcome, "redactions"));
}

static void print_approvals(const value_t *records)
{
    for (size_t i = 0; i < value_count(records); i++) {
        const value_t *record = value_at(records, i);
        display_label(field_is(record, "kind", "admission") ? "admitted" : "approval");
        display_time(field_int(record, "time", 0));
        print_fields(record, (const char *const[]){"user", "actor", "decision", "reason", NULL});
        if (field(record, "for"))
            printf(", remembered for %g s", value_number(field(record, "for"), 0));
        if (field(record, "revision"))
            printf(", under revision %.12s", field_text_or(record, "revision", ""));
        puts(field_is(record, "kind", "approval_forgotten") ? " forgot it" : "");
        review_print_asks(field(record, "asks"));
    }
}

static void print_network(const value_t *ledger)
{
    for (size_t i = 0; i < value_count(ledger); i++) {
        const value_t *entry = value_at(ledger, i);
        display_label("network");
        display_field(entry, "decision");
        print_fields(entry, (const char *const[]){"method", "host", NULL});
        if (field(entry, "port"))
            printf(":%lld", (long long)field_int(entry, "port", 0));
        display_field(entry, "path");
        print_fields(entry, (const char *const[]){"status", "code", NULL});
        printf(" (%lldx, %lld bytes sent, %lld received)\n", (long long)field_int(entry, "count", 0),
               (long long)field_int(entry, "sent", 0), (long long)field_int(entry, "received", 0));
    }
}

static void print_leases(const value_t *leases)
{
    static const char *const keys[] = {"provider", "scope",      "audience",
                                       "hosts",    "lifetime",   "failure",
                                       "detail",   "revocation", "revocation_failure"};
    for (size_t i = 0; i < value_count(leases); i++) {
        const value_t *lease = value_at(leases, i);
        display_label("credential");
        display_field(lease, "credential");
        print_fields(lease, (const char *const[]){"status", NULL});
        for (size_t key = 0; key < COUNT_OF(keys); key++) {
            if (field(lease, keys[key]))
                printf(", %s ", keys[key]);
            display_field(lease, keys[key]);
        }
        putchar('\n');
    }
}

static enum exit_status show(const struct invocation *invocation)
{
    AUTO_WRITER parameters = {0};
    AUTO_DOCUMENT found = {0};
    struct error error;
    write_map(&parameters);
    put_text(&parameters, "id", invocation->arguments[0]);
    if (admin_once(invocation, ADMIN_READ, "show", &parameters, &found, &error) < 0)
        return command_failed(&error);
    if (invocation->json) {
        json_print(&found.root);
        return EXIT_DONE;
    }
    const value_t *decision = field(&found.root, "decision"), *outcome = field(&found.root, "outcome");
    const value_t *request = field(&found.root, "request"), *last = outcome ? outcome : decision;
    display_row("action", field(&found.root, "id"));
    print_decision(decision, request);
    print_job(field(request, "job"), decision);
    print_approvals(field(&found.root, "approvals"));
    print_outcome(field(&found.root, "result"), outcome, field_text_or(&found.root, "status", "running"));
    for (size_t i = 0; i < value_count(field(&found.root, "steps")); i++)
        display_row("step", value_at(field(&found.root, "steps"), i));
    print_leases(field(&found.root, "leases"));
    print_network(field(&found.root, "network"));
    display_label("receipt");
    printf("record %lld, %s\n", (long long)field_int(last, "seq", 0), field_text_or(last, "hash", ""));
    return EXIT_DONE;
}

static enum exit_status verify(const struct invocation *invocation)
{
    AUTO_DATABASE database = {0};
    struct verification verification = {.receipt = option(invocation, "receipt")};
    struct error error;
    bool sound = admin_read_store(invocation, &database, &error) == 0 &&
                 verify_chain(&database, &verification, &error) == 0;
    struct digest_text head = digest_hex(&verification.head);
    if (invocation->json) {
        AUTO_WRITER report = {0};
        write_map(&report);
        put_bool(&report, "ok", sound);
        put_text(&report, "chain", database.chain);
        put_int(&report, "records", verification.records);
        put_int(&report, "payloads", verification.payloads);
        put_text(&report, sound ? "head" : "problem", sound ? head.text : error.text);
        json_print_writer(&report);
    } else if (sound) {
        printf("ok: %lld records and %lld payloads verify; the last hash is %s\n",
               (long long)verification.records, (long long)verification.payloads, head.text);
    }
    return sound ? EXIT_DONE : command_failed(&error);
}

const struct command command_log = {"log", "",           "List the evidence, oldest first",         0,
                                    0,     list_records, {{"last", "N", "only the last N records"}}};

const struct command command_show = {
    "show", "ID", "Show one action: who asked, why it was allowed, and what it did", 1, 1, show};

const struct command command_audit_verify = {
    "audit verify",
    "",
    "Check the evidence chain and its payloads, with or without a daemon",
    0,
    0,
    verify,
    {{"receipt", "HASH", "also check that the chain still holds the record with this hash"}}};
