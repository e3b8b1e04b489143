/* lunette replay */
#include "base/clock.h"
#include "cli/admin.h"
#include "cli/command_table.h"
#include "cli/commands/replay_report.h"
#include "cli/offline_policy.h"
#include "rpc/json.h"

#include <stdio.h>

#define BAR_WIDTH 30
#define BAR_INTERVAL_MS 100

struct replay {
    struct admin admin;
    struct loaded_policy policy;
    struct replay_report report;
    struct document range;
    bool shows_progress;
    int64_t shown_ms;
};

static void replay_free(struct replay *replay)
{
    admin_close(&replay->admin);
    offline_policy_close(&replay->policy);
    replay_report_free(&replay->report);
    document_free(&replay->range);
}

static void show_progress(struct replay *replay, bool is_last)
{
    static const char bar[] = "##############################";
    long long total = field_int(&replay->range.root, "count", 0);
    long long done = replay->report.replayed + replay->report.erased + replay->report.redacted;
    if (!replay->shows_progress || total == 0 ||
        (!is_last && clock_steady_ms() < replay->shown_ms + BAR_INTERVAL_MS))
        return;
    replay->shown_ms = clock_steady_ms();
    fprintf(stderr, "\r[%-*.*s] %lld of %lld%s", BAR_WIDTH, (int)(done * BAR_WIDTH / total), bar, done, total,
            is_last ? "\n" : "");
}

/* Replaces `page` with the one after it. The range serves as the page before the first. */
static int turn_page(struct replay *replay, struct document *page, struct error *error)
{
    AUTO_WRITER parameters = {0};
    write_map(&parameters);
    put_fields(&parameters, &replay->range.root, "from", NULL);
    put_fields(&parameters, page->zone ? &page->root : &replay->range.root, "to", NULL);
    document_free(page);
    return admin_call(&replay->admin, "decisions", &parameters, page, error);
}

/* The next page is read while the worker decides this one. */
static int replay_all(struct replay *replay, struct error *error)
{
    AUTO_DOCUMENT page = {0};
    if (turn_page(replay, &page, error) < 0)
        return -1;
    while (value_count(field(&page.root, "decisions")) > 0) {
        AUTO_WRITER question = {0};
        AUTO_MESSAGE answer = {0};
        write_value(&question, &page.root);
        if (evaluator_send(&replay->policy.evaluator, "replay", writer_finish(&question), error) < 0 ||
            turn_page(replay, &page, error) < 0 ||
            evaluator_receive(&replay->policy.evaluator, &answer, error) < 0)
            return -1;
        replay_report_add(&replay->report, answer.body);
        show_progress(replay, false);
    }
    show_progress(replay, true);
    return 0;
}

static enum exit_status run(const struct invocation *invocation)
{
    AUTO(replay_free)
    struct replay replay = {.shows_progress = option(invocation, "progress") || isatty(STDERR_FILENO)};
    AUTO_WRITER parameters = {0};
    struct error error;
    int64_t last = 0;
    if (option_number(invocation, "last", 1, INT32_MAX, &last, &error) < 0)
        return command_misused(invocation->command, &error);
    write_map(&parameters);
    if (last)
        put_int(&parameters, "last", last);
    if (offline_policy_open(&replay.policy, invocation->arguments[0], &error) < 0 ||
        admin_open(&replay.admin, invocation, ADMIN_READ, &error) < 0 ||
        admin_call(&replay.admin, "decision_range", &parameters, &replay.range, &error) < 0 ||
        replay_all(&replay, &error) < 0)
        return command_failed(&error);
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT written = {0};
    replay_report_write(&replay.report, &writer);
    writer_decode(&writer, &written);
    (invocation->json ? json_print : replay_report_print)(&written.root);
    return EXIT_DONE;
}

const struct command command_replay = {"replay",
                                       "DIR",
                                       "List the recorded decisions that a policy would change",
                                       1,
                                       1,
                                       run,
                                       {{"last", "N", "only the last N decisions"},
                                        {"progress", NULL, "show the progress bar even without a terminal"}}};
