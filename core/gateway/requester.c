#include "gateway/requester.h"

static void answer_with(struct requester *requester, struct buffer *bytes)
{
    struct reply reply = {shared_buffer_new(bytes)};
    requester->answer(requester, &reply);
    shared_buffer_release(reply.body);
}

void requester_answer(struct requester *requester, struct writer *result)
{
    writer_finish(result);
    answer_with(requester, &result->bytes);
}

void requester_relay(struct requester *requester, const value_t *result, const char *failure)
{
    AUTO_WRITER encoded = {0};
    if (!result) {
        requester->refuse(requester, REFUSAL_UNAVAILABLE, failure);
        return;
    }
    write_value(&encoded, result);
    requester_answer(requester, &encoded);
}

void requester_relay_stored(void *context, struct buffer *output, const struct store_error *error)
{
    if (error)
        requester_relay(context, NULL, error->message);
    else
        answer_with(context, output);
}
