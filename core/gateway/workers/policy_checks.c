#include "gateway/workers/policy_checks.h"

#include "base/memory.h"

#include <sys/socket.h>

/* The worker may first have to finish a decision, or a reload's replay. */
#define ANSWER_TIMEOUT_MS 1500

static int ask(void *context, struct span question, struct document *answer, struct error *error)
{
    struct wire *wire = context;
    AUTO_MESSAGE reply = {0};
    if (wire->fd < 0)
        return error_set(error, "the policy worker is gone");
    /* After a timeout, a late answer would be taken for the next one's. */
    if (wire_send(wire, "match", question, NULL, error) < 0 ||
        wire_receive(wire, &reply, ANSWER_TIMEOUT_MS, error) < 0) {
        wire_close(wire);
        return -1;
    }
    if (reply.kind != MESSAGE_REPLY)
        return error_set(error, "%s", reply.name);
    document_copy(answer, reply.body);
    return 0;
}

static void dismiss(void *wire)
{
    wire_close(wire);
    free(wire);
}

int consulting_begin(struct screen *screen, struct channel *worker, struct error *error)
{
    AUTO_FD_LIST theirs = {0};
    int ends[2];
    if (!screen_needs_consultant(screen))
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "make a socket for the redact rules' functions");
    struct wire *wire = memory_new(sizeof *wire);
    wire_open(wire, ends[0]);
    fd_list_add(&theirs, ends[1]);
    channel_call(worker, "serve_matches", span_of(""), &theirs, NULL, NULL);
    screen_set_consultant(screen, (struct screen_consultant){ask, dismiss, wire});
    return 0;
}
