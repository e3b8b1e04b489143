/* lunette check */
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/git_history.h"
#include "cli/json.h"
#include "cli/loading.h"
#include "monitor/bundle.h"

#include <stdio.h>

static void write_warning(struct writer *list, const value_t *place, const char *code, const char *message)
{
    write_map(list);
    put_fields(list, place, "file", "line", NULL);
    put_text(list, "warning", code);
    put_text(list, "message", message);
    write_end(list);
}

static void write_history_warnings(const value_t *workspaces, struct writer *list)
{
    for (size_t i = 0; i < value_count(workspaces); i++) {
        const value_t *workspace = value_at(workspaces, i);
        AUTO_FREE char *warning = git_history_warning(workspace);
        AUTO_FREE char *message =
            warning ? string_format("workspace \"%s\": %s", field_text(workspace, "name"), warning) : NULL;
        if (message)
            write_warning(list, workspace, "hidden_in_history", message);
    }
}

static void write_warnings(struct loaded_policy *policy, struct writer *report)
{
    AUTO_MESSAGE found = {0};
    AUTO_WRITER list = {0};
    AUTO_DOCUMENT warnings = {0};
    struct error error;
    write_array(&list);
    if (policy->manifest && evaluator_ask(&policy->evaluator, "warnings", span_of(""), &found, &error) < 0) {
        error_prepend(&error, "the search for usual mistakes, which runs each job function, did not finish");
        write_warning(&list, NULL, "unfinished", error.text);
    }
    for (size_t i = 0; i < value_count(field(found.body, "warnings")); i++)
        write_value(&list, value_at(field(found.body, "warnings"), i));
    write_history_warnings(field(found.body, "hiding"), &list);
    writer_decode(&list, &warnings);
    bundle_write_problems(&policy->bundle.root, &warnings.root, report);
}

static void print_summary(const value_t *report)
{
    const value_t *counts = field(report, "counts");
    printf("ok: revision %s", field_bytes(report, "revision").data);
    for (size_t i = 0; i < value_count(counts); i++) {
        long long count = value_int(value_at(counts, i), 0);
        if (count > 0)
            printf(", %lld %s", count, value_bytes(value_key_at(counts, i)).data);
    }
    putchar('\n');
}

static enum exit_status check(const struct invocation *invocation)
{
    AUTO_POLICY policy = {0};
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT report = {0};
    struct error error;
    if (loading_try(&policy, invocation->arguments[0], &error) < 0)
        return command_failed(&error);
    write_map(&writer);
    put_bool(&writer, "ok", policy.manifest != NULL);
    put_fields(&writer, &policy.bundle.root, "revision", NULL);
    put_fields(&writer, policy.manifest, "counts", NULL);
    put_value(&writer, "problems", &policy.problems.root);
    write_text(&writer, "warnings");
    write_warnings(&policy, &writer);
    writer_decode(&writer, &report);
    loading_print_problems(field(&report.root, "problems"));
    loading_print_problems(field(&report.root, "warnings"));
    bool passes = policy.manifest &&
                  !(option(invocation, "strict") && value_count(field(&report.root, "warnings")) > 0);
    if (invocation->json)
        json_print(&report.root);
    else if (passes)
        print_summary(&report.root);
    return passes ? EXIT_DONE : EXIT_FAILED;
}

const struct command command_check = {"check",
                                      "DIR",
                                      "Load a policy, and report its errors and the usual mistakes",
                                      1,
                                      1,
                                      check,
                                      {{"strict", NULL, "fail on a warning too"}}};
