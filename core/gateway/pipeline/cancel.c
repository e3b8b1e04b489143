#include "gateway/pipeline/cancel.h"

#include "gateway/events.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/status.h"

static bool is_meant(const char *wanted, const char *actual)
{
    return !wanted || (actual && strcmp(wanted, actual) == 0);
}

void cancel_actions(struct gateway *gateway, struct cancel_scope scope, const char *reason)
{
    /* Otherwise a slot freed here could start a job that is about to be cancelled. */
    bool was_paused = gateway->jobs.paused;
    fair_set_paused(&gateway->jobs, true);
    struct action *action;
    TAILQ_FOREACH (action, &gateway->actions, link) {
        if (is_meant(scope.agent, action->caller.agent) && is_meant(scope.session, action->caller.session) &&
            (is_meant(scope.action, action->id) || is_meant(scope.action, action->request.workflow_id)) &&
            (!scope.sessions || events_list_holds(scope.sessions, action->caller.session)))
            pipeline_cancel(action, reason);
    }
    fair_set_paused(&gateway->jobs, was_paused);
}

static void on_sessions(void *gateway, const struct gateway_event *event)
{
    cancel_actions(gateway, (struct cancel_scope){.sessions = event->ids},
                   event->kind == EVENT_SESSIONS_ENDED
                       ? MESSAGE_SESSION_OVER
                       : "An administrator, or an alert of theirs, stopped this action.");
}

void cancel_with_sessions(struct gateway *gateway)
{
    events_subscribe(gateway, EVENT_SESSIONS_ENDED, on_sessions, gateway);
    events_subscribe(gateway, EVENT_SESSIONS_STOPPED, on_sessions, gateway);
}
