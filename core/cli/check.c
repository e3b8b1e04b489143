/* lunette check and lunette reload */
#include "cli/admin.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "monitor/bundle.h"
#include "monitor/evaluator.h"

#include <stdio.h>

static void print_problems(const value_t *problems)
{
    AUTO_BUFFER text = {0};
    bundle_format_problems(problems, &text);
    fputs(buffer_text(&text), stderr);
}

static void print_summary(const value_t *report)
{
    const value_t *counts = field(report, "counts");
    printf("ok: revision %.12s", field_bytes(report, "revision").data);
    for (size_t i = 0; i < value_count(counts); i++) {
        long long count = value_int(value_at(counts, i), 0);
        if (count > 0)
            printf(", %lld %s", count, value_bytes(value_key_at(counts, i)).data);
    }
    putchar('\n');
}

static enum exit_status check(const struct invocation *invocation)
{
    AUTO_DOCUMENT bundle = {0};
    AUTO_EVALUATOR evaluator = {0};
    struct error error;
    if (bundle_read(invocation->arguments[0], &bundle, &error) < 0 ||
        evaluator_open(&evaluator, &bundle.root, &error) < 0)
        return command_failed(&error);
    const value_t *manifest = field(evaluator.loaded.body, "manifest");
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT report = {0};
    write_map(&writer);
    put_bool(&writer, "ok", manifest != NULL);
    put_fields(&writer, &bundle.root, "revision", NULL);
    put_fields(&writer, manifest, "counts", NULL);
    write_text(&writer, "problems");
    bundle_write_problems(&bundle.root, field(evaluator.loaded.body, "problems"), &writer);
    writer_decode(&writer, &report);
    print_problems(field(&report.root, "problems"));
    if (invocation->json)
        json_print(&report.root);
    else if (manifest)
        print_summary(&report.root);
    return manifest ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_status reload(const struct invocation *invocation)
{
    AUTO_WRITER parameters = {0};
    AUTO_DOCUMENT result = {0};
    struct error error;
    write_map(&parameters);
    if (admin_once(invocation, ADMIN_DAEMON, "reload", &parameters, &result, &error) < 0)
        return command_failed(&error);
    const char *revision = field_text_or(&result.root, "revision", ""),
               *refusal = field_text(&result.root, "refusal");
    print_problems(field(&result.root, "problems"));
    if (refusal)
        command_note("reload refused, and revision %.12s stays: %s", revision, refusal);
    if (invocation->json)
        json_print(&result.root);
    else if (!refusal)
        printf("revision %.12s is in force\n", revision);
    return refusal ? EXIT_FAILED : EXIT_DONE;
}

const struct command command_check = {"check", "DIR", "Load a policy and report its errors, with no daemon",
                                      1,       1,     check};

const struct command command_reload = {"reload", "", "Make the daemon load its policy folder again",
                                       0,        0,  reload};
