/* screen_in_pieces POLICY SEED: screens stdin in pieces of random sizes, which no pipe could be made to
 * deliver. */
#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "cli/offline_policy.h"
#include "screen/screen.h"

#include <fcntl.h>

int main(int count, char **words)
{
    AUTO_POLICY policy = {0};
    AUTO_BUFFER input = {0};
    AUTO_BUFFER output = {0};
    AUTO_TALLY tally = {0};
    struct error error = {"usage: screen_in_pieces POLICY SEED"};
    if (count != 3 || offline_policy_open(&policy, words[1], &error) < 0 ||
        file_read(AT_FDCWD, "/dev/stdin", 64 * MIB, &input, &error) < 0)
        return command_failed(&error);
    unsigned seed = (unsigned)strtoul(words[2], NULL, 10);
    struct screen *screen = screen_new(field(policy.manifest, "redact"));
    screen_tally_begin(&tally, screen);
    screen_release(screen);
    struct screen_stream *stream = screen_stream_new(&tally);
    int result = 0;
    for (struct span rest = buffer_span(&input); rest.size > 0 && result == 0;) {
        size_t most = (size_t)1 << rand_r(&seed) % 11;
        struct span piece = reader_take(&rest, (size_t)rand_r(&seed) % (most + 1));
        result = screen_stream_feed(stream, piece,
                                    rest.size == 0      ? SCREEN_LAST
                                    : rand_r(&seed) % 2 ? SCREEN_PROMPT
                                                        : SCREEN_MORE,
                                    &output, &error);
    }
    screen_stream_free(stream);
    return result < 0 ? (int)command_failed(&error) : file_write_all(STDOUT_FILENO, buffer_span(&output)) < 0;
}
