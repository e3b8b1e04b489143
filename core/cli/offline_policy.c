#include "cli/offline_policy.h"

#include "cli/admin.h"
#include "monitor/bundle.h"
#include "monitor/problems.h"

#include <stdio.h>

void offline_policy_print_problems(const value_t *problems)
{
    AUTO_BUFFER text = {0};
    problems_format(problems, &text);
    fputs(buffer_text(&text), stderr);
}

static int evaluate(struct loaded_policy *policy, struct error *error)
{
    if (evaluator_open(&policy->evaluator, &policy->bundle.root, false, error) < 0)
        return -1;
    AUTO_WRITER problems = {0};
    problems_write(&policy->bundle.root, field(policy->evaluator.loaded.body, "problems"), &problems);
    writer_decode(&problems, &policy->problems);
    policy->manifest = field(policy->evaluator.loaded.body, "manifest");
    return 0;
}

static int insist(const struct loaded_policy *policy, struct error *error)
{
    offline_policy_print_problems(&policy->problems.root);
    return policy->manifest ? 0 : error_set(error, "the policy has errors");
}

int offline_policy_try(struct loaded_policy *policy, const char *folder, struct error *error)
{
    return bundle_read(folder, &policy->bundle, error) < 0 ? -1 : evaluate(policy, error);
}

int offline_policy_open(struct loaded_policy *policy, const char *folder, struct error *error)
{
    return offline_policy_try(policy, folder, error) < 0 ? -1 : insist(policy, error);
}

int offline_policy_fetch(const struct invocation *invocation, const char *revision, struct document *bundle,
                         struct error *error)
{
    AUTO_WRITER parameters = {0};
    AUTO_DOCUMENT found = {0};
    write_map(&parameters);
    put_text(&parameters, "revision", revision);
    if (admin_once(invocation, ADMIN_READ, "policy.get", &parameters, &found, error) < 0)
        return -1;
    return bundle_decode(field_bytes(&found.root, "bundle"), bundle, error);
}

int offline_policy_open_stored(struct loaded_policy *policy, const struct invocation *invocation,
                               const char *revision, struct error *error)
{
    if (offline_policy_fetch(invocation, revision, &policy->bundle, error) < 0 || evaluate(policy, error) < 0)
        return -1;
    return insist(policy, error);
}

void offline_policy_close(struct loaded_policy *policy)
{
    evaluator_close(&policy->evaluator);
    document_free(&policy->bundle);
    document_free(&policy->problems);
}
