/* lunette redact */
#include "base/file.h"
#include "base/memory.h"
#include "cli/command_table.h"
#include "cli/offline_policy.h"
#include "rpc/json.h"
#include "screen/screen.h"

#include <stdio.h>

#define READ_SIZE (64 * KIB)

static int ask(void *evaluator, struct span question, struct document *answer, struct error *error)
{
    AUTO_MESSAGE reply = {0};
    if (evaluator_ask(evaluator, "match", question, &reply, error) < 0) {
        command_failed(error);
        return -1;
    }
    document_copy(answer, reply.body);
    return 0;
}

static int filter(struct screen_stream *stream, struct error *error)
{
    static char bytes[READ_SIZE];
    AUTO_BUFFER screened = {0};
    for (ssize_t count = 1; count > 0; screened.size = 0) {
        if ((count = read(STDIN_FILENO, bytes, sizeof bytes)) < 0)
            return error_errno(error, "read the input");
        /* A short read means that the writer is slow, and someone may be watching. */
        enum screen_urgency urgency = count == 0                ? SCREEN_LAST
                                      : (size_t)count < 4 * KIB ? SCREEN_PROMPT
                                                                : SCREEN_MORE;
        if (screen_stream_feed(stream, (struct span){bytes, (size_t)count}, urgency, &screened, error) < 0)
            return error_wrap(error, "the rest is withheld");
        if (file_write_all(STDOUT_FILENO, buffer_span(&screened)) < 0)
            return errno == EPIPE ? 0 : error_errno(error, "write the output");
    }
    return 0;
}

static void print_counts(const struct screen_tally *tally)
{
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT counts = {0};
    AUTO_BUFFER text = {0};
    screen_tally_write(tally, &written);
    writer_decode(&written, &counts);
    json_from_value(&counts.root, &text);
    fprintf(stderr, "%s\n", buffer_text(&text));
}

static enum exit_status redact(const struct invocation *invocation)
{
    AUTO_POLICY policy = {0};
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT scope = {0};
    AUTO_TALLY tally = {0};
    struct error error;
    if (offline_policy_open(&policy, invocation->arguments[0], &error) < 0)
        return command_failed(&error);
    struct screen *screen = screen_new(field(policy.manifest, "redact"));
    screen_set_evaluator(screen, (struct screen_evaluator){ask, .context = &policy.evaluator});
    screen_tally_begin(&tally, screen);
    screen_release(screen);
    tally.has_pseudonyms = true;
    tally.pseudonym_key = crypto_random_key();
    write_map(&written);
    for (const struct option_spec *spec = invocation->command->options; spec->name; spec++)
        put_text(&written, spec->name, option(invocation, spec->name));
    writer_decode(&written, &scope);
    screen_tally_scope(&tally, &scope.root);
    struct screen_stream *stream = screen_stream_new(&tally);
    int result = filter(stream, &error);
    screen_stream_free(stream);
    if (invocation->json)
        print_counts(&tally);
    return result < 0 ? command_failed(&error) : EXIT_DONE;
}

const struct command command_redact = {
    "redact",
    "DIR",
    "Screen stdin to stdout as the daemon would; --json prints the counts on stderr",
    1,
    1,
    redact,
    {{"capability", "NAME", "leave out the rules for other capabilities"},
     {"agent", "NAME", "the same for agents"},
     {"team", "TEAM", "the same for teams"},
     {"environment", "NAME", "the same for environments"}}};
