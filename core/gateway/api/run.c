#include "gateway/api/run.h"

#include "base/log.h"
#include "base/memory.h"
#include "gateway/action.h"
#include "gateway/api/sessions.h"
#include "gateway/pipeline/pipeline.h"

/* Beyond the longest time limit. */
#define SESSION_TTL_SECONDS ((int64_t)25 * 3600)

struct run {
    /* First, so that the job's answer finds the run. */
    struct asker asker;
    struct gateway *gateway;
    struct asker *admin;
    struct document request;
    struct document session;
    struct buffer result;
};

static void run_free(struct run *run)
{
    document_free(&run->request);
    document_free(&run->session);
    buffer_free(&run->result);
    free(run);
}

/* It fails if the session has been closed already, which is as good. */
static void on_closed(void *context, const value_t *output, const struct store_error *failure)
{
    (void)failure;
    struct run *run = context;
    sessions_heed(run->gateway, output);
    if (run->result.size > 0)
        run->admin->answer(run->admin, buffer_span(&run->result));
    else
        run->admin->refuse(run->admin, REFUSAL_UNAVAILABLE, "the agent's session could not be used");
    run_free(run);
}

static void on_ended(struct asker *asker, struct span result)
{
    struct run *run = (struct run *)asker;
    AUTO_WRITER input = {0};
    buffer_add(&run->result, result);
    write_map(&input);
    put_text(&input, "id", field_text(&run->session.root, "session"));
    put_fields(&input, &run->request.root, "actor", NULL);
    store_submit(run->gateway->store, STORE_SESSION_CLOSE, &input, on_closed, run);
}

static void on_refused(struct asker *asker, enum refusal refusal, const char *message)
{
    (void)refusal;
    (void)message;
    on_ended(asker, span_of(""));
}

static void on_identified(void *context, const value_t *identity, const struct store_error *failure)
{
    struct run *run = context;
    AUTO_WRITER written = {0};
    AUTO_WRITER console = {0};
    AUTO_DOCUMENT call = {0};
    if (failure || value_count(identity) == 0) {
        on_ended(&run->asker, span_of(""));
        return;
    }
    write_map(&written);
    put_value(&written, "capability", field(&run->request.root, "profile"));
    put_bool(&written, "is_profile", true);
    put_map(&written, "args");
    put_value(&written, "argv", field(&run->request.root, "args"));
    writer_decode(&written, &call);
    write_map(&console);
    put_all_fields(&console, field(&run->request.root, "console"));
    put_fields(&console, &run->session.root, "token", NULL);
    struct caller caller = caller_of(identity);
    struct action *action = action_new(run->gateway, &caller, &call.root, &run->asker);
    action->origin = ORIGIN_PROFILE;
    writer_decode(&console, &action->console);
    road_enter(action);
}

static void on_opened(void *context, const value_t *session, const struct store_error *failure)
{
    struct run *run = context;
    AUTO_WRITER input = {0};
    if (failure || field(session, "refusal")) {
        run->admin->refuse(run->admin, REFUSAL_UNAVAILABLE,
                           failure ? failure->message : field_text(session, "refusal"));
        run_free(run);
        return;
    }
    document_copy(&run->session, session);
    write_value(&input, session);
    store_submit(run->gateway->store, STORE_AUTHENTICATE, &input, on_identified, run);
}

void profile_run_start(struct gateway *gateway, const value_t *request, struct asker *asker)
{
    struct run *run = memory_new(sizeof *run);
    AUTO_WRITER input = {0};
    *run = (struct run){{on_ended, on_refused}, gateway, asker};
    document_copy(&run->request, request);
    write_map(&input);
    put_fields(&input, request, "actor", "agent", "on_behalf_of", NULL);
    put_int(&input, "ttl", SESSION_TTL_SECONDS);
    store_submit(gateway->store, STORE_SESSION_OPEN, &input, on_opened, run);
}
