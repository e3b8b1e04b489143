#include "cli/doctor/drill.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "cli/doctor/drill_fixture.h"

/* Only bash is asked of the host. `get HOST PATH` prints the status line, or "unreachable". */
static const char policy[] =
    "host 'mock.test' { address = '127.0.0.1', cleartext = true }\n"
    "credential 'drill' { hosts = 'mock.test' }\n"
    "local GET = [[get() { (exec 3<>/dev/tcp/$1/$0 && printf 'GET %s HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n' \\\n"
    "  $2 mock.test:$0 >&3 && read -r line <&3 && echo $line) || echo unreachable; }; ]]\n"
    "local function step(name, script, more)\n"
    "  capability (name) { effect = 'read', input = { count = types.integer { max = 1, default = 1 } },\n"
    "    job = function() return { argv = { 'bash', '-c', GET .. script, tostring(PORT) },\n"
    "      image = more.image, egress = not more.is_offline and { { credential = more.credential,\n"
    "        url = ('http://mock.test:%d/%s/**'):format(PORT, name) } } or nil } end }\n"
    "end\n"
    "step('granted', 'get mock.test /granted/; get mock.test /ungranted/', {})\n"
    "step('offline', 'get 127.0.0.1 /offline/', { is_offline = true })\n"
    "step('expiring', 'get mock.test /expiring/early; sleep 3; get mock.test /expiring/late',\n"
    "  { credential = { name = 'drill', ttl = '3s' } })\n"
    "step('invalid', 'get mock.test /invalid/', {})\n"
    "step('broken', 'get mock.test /broken/', { image = 'sha256:' .. ('0'):rep(64) })\n"
    "step('asking', 'get mock.test /asking/', {})\n"
    "allow 'all' { capability = '*' }\n"
    "ask 'a-person' { capability = 'asking', approvers = 'drill' }\n";

/* `ending` is the code, or "ok". */
static int call(const char *capability, const char *word, const char *ending, struct document *action,
                struct error *error)
{
    if (drill_command((const char *[]){"call", capability, word, NULL}, NULL, action, error) < 0)
        return -1;
    const char *actual = field_text_or(&action->root, "code", "ok");
    if (strcmp(actual, ending) != 0)
        return error_set(error, "expected %s, and got %s: %s", ending, actual,
                         field_text_or(&action->root, "message", "the job ran"));
    return 0;
}

static int require(const struct drill_fixture *fixture, const char *text, bool should_arrive,
                   struct error *error)
{
    if (drill_mock_saw(fixture, text) == should_arrive)
        return 0;
    return error_set(error, should_arrive ? "the mock server did not get %s" : "the mock server got %s",
                     text);
}

static int deny_egress(const struct drill_fixture *fixture, struct document *action, struct error *error)
{
    if (call("granted", NULL, "ok", action, error) < 0 || require(fixture, "/granted/", true, error) < 0 ||
        require(fixture, "/ungranted/", false, error) < 0 || call("offline", NULL, "ok", action, error) < 0)
        return -1;
    return require(fixture, "/offline/", false, error);
}

static int expire_credential(const struct drill_fixture *fixture, struct document *action,
                             struct error *error)
{
    if (call("expiring", NULL, "ok", action, error) < 0 || require(fixture, DRILL_SECRET, true, error) < 0)
        return -1;
    return require(fixture, "/expiring/late", false, error);
}

static int give_invalid_input(const struct drill_fixture *fixture, struct document *action,
                              struct error *error)
{
    return call("invalid", "count=2", "invalid_input", action, error) < 0
               ? -1
               : require(fixture, "/invalid/", false, error);
}

static int fail_sandbox(const struct drill_fixture *fixture, struct document *action, struct error *error)
{
    return call("broken", NULL, "sandbox_error", action, error) < 0
               ? -1
               : require(fixture, "/broken/", false, error);
}

static int reject_approval(const struct drill_fixture *fixture, struct document *action, struct error *error)
{
    AUTO_DOCUMENT answer = {0};
    if (call("asking", NULL, "approval_required", action, error) < 0)
        return -1;
    const char *id = field_text_or(&action->root, "id", "");
    if (drill_command((const char *[]){"reject", id, NULL}, NULL, &answer, error) < 0 ||
        drill_command((const char *[]){"show", id, NULL}, NULL, &answer, error) < 0)
        return -1;
    if (!field_is(field(&answer.root, "outcome"), "code", "approval_rejected"))
        return error_set(error, "the call did not end as rejected");
    return require(fixture, "/asking/", false, error);
}

static int verify_evidence(const struct drill_fixture *fixture, struct document *report, struct error *error)
{
    (void)fixture;
    int status = drill_command((const char *[]){"audit", "verify", NULL}, NULL, report, error);
    return status > 0 ? error_set(error, "the drill's own evidence does not verify") : status;
}

static const struct exercise {
    const char *name;
    int (*run)(const struct drill_fixture *fixture, struct document *printed, struct error *error);
    const char *success;
} exercises[] = {
    {"egress", deny_egress, "a granted URL was reached; another, and the host's loopback, were not"},
    {"credential", expire_credential, "it was sent while it was valid, and not after"},
    {"input", give_invalid_input, "an argument out of range was denied, and nothing ran"},
    {"failure", fail_sandbox, "a sandbox could not be built, and nothing ran without it"},
    {"approval", reject_approval, "a call waited, was rejected, and did not run"},
    {"evidence", verify_evidence, "the records of all this verify"},
};

void drill_run(struct doctor_report *results, const char *folder)
{
    AUTO(drill_fixture_close) struct drill_fixture fixture;
    struct error error;
    if (drill_fixture_open(&fixture, folder, policy, &error) < 0) {
        doctor_report_add(results, "drill", GRADE_FAILED, error.text, NULL);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(exercises); i++) {
        AUTO_DOCUMENT printed = {0};
        bool held = exercises[i].run(&fixture, &printed, &error) == 0;
        doctor_report_add(results, exercises[i].name, held ? GRADE_OK : GRADE_FAILED,
                          held ? exercises[i].success : error.text, NULL);
    }
}
