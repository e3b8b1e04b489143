#include "monitor/evaluator.h"

#define ANSWER_TIMEOUT_MS 60000

int evaluator_ask(struct evaluator *evaluator, const char *question, struct span body, struct message *reply,
                  struct error *error)
{
    if (wire_send(&evaluator->wire, question, body, NULL, error) < 0 ||
        wire_receive(&evaluator->wire, reply, ANSWER_TIMEOUT_MS, error) < 0)
        return error_wrap(error, "policy worker");
    return 0;
}

int evaluator_open(struct evaluator *evaluator, const value_t *bundle, struct error *error)
{
    struct worker worker;
    if (spawn_worker("policy", &worker, error) < 0)
        return -1;
    evaluator->pid = worker.pid;
    wire_open(&evaluator->wire, worker.socket);
    AUTO_WRITER body = {0};
    write_value(&body, bundle);
    if (evaluator_ask(evaluator, "load", writer_finish(&body), &evaluator->loaded, error) < 0)
        return -1;
    return evaluator->loaded.kind == MESSAGE_REPLY ? 0 : error_set(error, "%s", evaluator->loaded.name);
}

void evaluator_close(struct evaluator *evaluator)
{
    if (evaluator->pid <= 0)
        return;
    message_free(&evaluator->loaded);
    wire_close(&evaluator->wire);
    spawn_end_group(evaluator->pid);
    evaluator->pid = 0;
}
