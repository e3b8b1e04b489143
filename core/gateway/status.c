#include "gateway/status.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <string.h>

void endings_from_verdict(struct action *action, struct message *verdict)
{
    const value_t *decision = verdict->kind == MESSAGE_REPLY ? verdict->body : NULL;
    bool asks = field_is(decision, "decision", "ask"), is_approved = action->origin == ORIGIN_APPROVAL;
    bool allowed =
        (field_is(decision, "decision", "allow") || (asks && is_approved)) && field(decision, "job");
    if (!allowed && !field_text(decision, "code")) {
        action->policy_failure = string_copy(verdict->name);

        action_end_as(action, "denied", "policy_error",
                      "The policy failed while it judged this call; an administrator can look up why by the "
                      "action's id.");
        return;
    }
    action->decision = decision;
    action->verdict = verdict->document;
    verdict->document = (struct document){0};
    if (!allowed && is_approved)
        action_end_as(action, "denied", "approval_stale",
                      "The call was approved, but the policy now refuses it (%s): %s",
                      field_text(decision, "code"), field_bytes(decision, "message").data);
    else if (!allowed)
        action_end_as(action, asks ? "pending" : "denied", field_text(decision, "code"), "%s",
                      field_bytes(decision, "message").data);
}

static void end_over_quota(struct action *action, const struct admission_result *answer)
{
    const value_t *quota = value_at(field(action->decision, "quotas"), answer->quota.exceeded);
    long long seconds = answer->quota.retry_after_seconds;
    AUTO_FREE char *retry = seconds ? string_format("in %lld s", seconds) : string_copy("when one has ended");
    AUTO_WRITER shortfall = {0};
    write_map(&shortfall);
    put_encoded(&shortfall, "used", answer->quota.used);
    if (seconds)
        put_int(&shortfall, "retry_after", seconds);
    writer_decode(&shortfall, &action->shortfall);
    action_end_as(action, "denied", "quota_exceeded", "%s; try again %s.", field_bytes(quota, "message").data,
                  retry);
}

bool endings_from_admission(struct action *action, const struct admission_result *answer)
{
    if (answer->kind == ADMISSION_KEY_CONFLICT)
        action_end_as(action, "denied", "key_conflict",
                      "This key was used for a different call; choose a new key.");
    else if (answer->kind == ADMISSION_OVER_QUOTA)
        end_over_quota(action, answer);
    else if (answer->kind == ADMISSION_STOPPED)
        action_end_as(action, "denied", "stopped", "%s", answer->message);
    else if (answer->kind == ADMISSION_STALE_APPROVAL)
        action_end_as(action, "denied", "approval_stale", "%s", answer->message);
    else if (answer->kind == ADMISSION_OVERLOADED)
        action_end_as(action, "denied", "overloaded", "%s", answer->message);
    else if (answer->kind == ADMISSION_OUTDATED)
        action_end_as(action, "denied", "overloaded",
                      "The session's labels kept changing while the call was judged; call again.");
    else
        return false;
    return true;
}

void endings_from_withdrawal(struct action *action)
{
    if (action->gateway->stopping)
        action_end_as(action, "denied", "stopped", ENDING_DAEMON_STOPS);
    else
        action_end_as(action, "failed", "cancelled", "%s", action->cancellation);
}

static void end_for_reason(struct action *action, const struct run_report *report)
{
    const char *reason = report->reason;
    if (report->ending == RUN_ISOLATION_UNAVAILABLE)
        action_end_as(action, "denied", "isolation_unavailable",
                      "The job needs %s isolation, which this host cannot give: %s.",
                      field_text_or(action_job(action), "isolation", ""), reason);
    else if (report->ending == RUN_CHANGE_CONFLICT)
        action_end_as(action, "failed", "change_conflict",
                      "The workspace has moved on, and was left alone (%s)%s.", reason,
                      action->origin == ORIGIN_ROLLBACK ? "" : "; make the change again");
    else if (report->ending == RUN_CHANGE_REFUSED)
        action_end_as(action, "failed", "change_refused",
                      "What the job wrote could not be kept as a change: %s.", reason);
    else
        action_end_as(action, "failed", "sandbox_error", "%s: %s.",
                      action_is_kind(action, "apply") ? "The change was not applied"
                                                      : "The job could not start",
                      reason);
}

void endings_from_report(struct action *action)
{
    const struct run_report *report = &action->run;
    const value_t *limits = field(field(action->decision, "job"), "limits");
    long long exit_code = report->exit_code;
    if (action->outbound && !value_is_array(&action->ledger.root))
        action_end_as(action, "unknown", "interrupted",
                      "The network was lost while the job ran, so its outcome is not known.");
    else if (action->output_blocked && report->ending != RUN_INTERRUPTED)
        action_end_as(action, "failed", "output_blocked", ENDING_BLOCKED);
    else if (report->ending == RUN_APPLIED || (report->ending == RUN_EXITED && exit_code == 0))
        action->ending.status = "ok";
    else if (report->ending == RUN_EXITED)
        action_end_as(action, "failed", "exit_nonzero",
                      "The command exited with status %lld; its output may say why.", exit_code);
    else if (report->ending == RUN_TIME_LIMIT)
        action_end_as(action, "failed", "time_limit",
                      "The job was stopped at its time limit of %g s; ask for less work at once.",
                      value_number(field(limits, "time"), 0));
    else if (report->ending == RUN_CPU_LIMIT)
        action_end_as(action, "failed", "time_limit",
                      "The job used up its processor time; ask for less work at once.");
    else if (report->ending == RUN_MEMORY_LIMIT)
        action_end_as(
            action, "failed", "memory_limit",
            "The job was stopped at its memory limit of %.0f MiB, which the files it writes count towards.",
            value_number(field(limits, "memory"), 0) / MIB);
    else if (report->ending == RUN_CANCELLED && action->cancellation)
        action_end_as(action, "failed", "cancelled", "%s", action->cancellation);
    else if (report->ending == RUN_ABANDONED)
        action_end_as(action, "failed", "cancelled", "The `lunette run` that started it has ended.");
    else if (report->reason)
        end_for_reason(action, report);
    else
        action_end_as(action, "unknown", "interrupted",
                      "The sandbox was lost while the job ran, so its outcome is not known.");
}

static bool may_change_something(const struct action *action)
{
    const char *method = field_text_or(field(action_job(action), "request"), "method", "");
    bool is_safe =
        strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 || strcmp(method, "OPTIONS") == 0;
    return !is_safe || field_is(action->decision, "effect", "execute");
}

void endings_from_response(struct action *action)
{
    const value_t *report = &action->report.root;
    long long status = field_int(report, "status", 0);
    const char *reason = field_text_or(report, "message", "The daemon's network process ended.");
    bool may_have_been_sent = !value_is_map(report) || field_true(report, "was_sent");
    if (action->output_blocked)
        action_end_as(action, "failed", "output_blocked", ENDING_BLOCKED);
    else if (status >= 400)
        action_end_as(action, "failed", "upstream_error",
                      "The server answered with status %lld; the result may say why.", status);
    else if (status > 0)
        action->ending.status = "ok";
    else if (may_have_been_sent && may_change_something(action))
        action_end_as(action, "unknown", "no_answer",
                      "The request may have taken effect, so look before you repeat it; no answer came: %s",
                      reason);
    else if (field_is(report, "code", "cancelled") && action->cancellation)
        action_end_as(action, "failed", "cancelled", "%s", action->cancellation);
    else
        action_end_as(action, "failed",
                      field_is(report, "code", "time_limit") ? "time_limit" : "upstream_error", "%s", reason);
}

void endings_from_screening(struct action *action)
{
    if (!action->tally.withheld_by || strcmp(action->ending.status, "unknown") == 0 ||
        strcmp(action->ending.status, "denied") == 0)
        return;
    action->output_blocked = true;
    action_end_as(action, "failed", "output_blocked", "The output matches the rule %s, so it is withheld.",
                  action->tally.withheld_by);
}

void endings_from_store_failure(struct action *action, const struct store_error *failure)
{
    struct condition *condition = &action->gateway->condition;
    if (clock_steady_ms() >= condition->unwritable_until_ms) {
        log_line("cannot record a decision, so calls are denied: %s", failure->message);
        condition->unwritable_until_ms = clock_steady_ms() + 5 * SECOND_MS;
    }
    condition->unrecorded++;
    action_end_as(action, "denied", "evidence_unavailable", "%s, so nothing ran; try again later.",
                  failure->kind == STORE_ERROR_FULL ? "The evidence store is full"
                                                    : "The call could not be recorded");
}
