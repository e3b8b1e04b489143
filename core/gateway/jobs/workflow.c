/* A job with `steps`. Its plan is stored with its admission, and tasks/workflows.c drives it from there. */
#include "gateway/events.h"
#include "gateway/jobs/job_kind.h"

static void write_admission(const struct action *action, struct writer *record, struct writer *plan)
{
    (void)record;
    write_map(plan);
    write_text(plan, "call");
    action_write_question(action, plan);
    write_end(plan);
    put_fields(plan, action->verdict.job, "steps", NULL);
}

static void start(struct action *action, action_fn *done)
{
    (void)done;
    events_publish(action->gateway, (struct gateway_event){EVENT_WORKFLOW_ADMITTED, action->id});
}

const struct job_kind workflow_job = {
    .name = "steps",
    .queue = JOB_QUEUE_STORE,
    .write_admission = write_admission,
    .start = start,
};
