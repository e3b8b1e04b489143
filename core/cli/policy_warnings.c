#include "cli/policy_warnings.h"

#include "base/memory.h"
#include "cli/git_history.h"
#include "monitor/authorities.h"
#include "monitor/bundle.h"
#include "monitor/problems.h"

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

void policy_warnings_find(struct loaded_policy *policy, struct document *annotated)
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
    /* Only a warning, since a policy is often checked on another machine than the daemon's. */
    AUTO_DOCUMENT authorities = {0};
    authorities_of_policy(policy->manifest, &authorities, &list, "unreadable_ca");
    writer_decode(&list, &warnings);
    AUTO_WRITER report = {0};
    problems_write(&policy->bundle.root, &warnings.root, &report);
    writer_decode(&report, annotated);
}
