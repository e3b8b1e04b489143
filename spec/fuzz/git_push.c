/* A push is never accepted before its last command, and its rejection is well-formed packets. */
#include "fuzz.h"

#include "protocol/git_push.h"

static const char *reason_for(const void *context, const struct git_command *command)
{
    (void)context;
    REQUIRE(command->ref.size > 0 && !span_has(command->ref, " ") && !span_has(command->ref, "\n"));
    return "no";
}

static void check_packets(struct span report)
{
    for (uint64_t size = 1; size != 0;) {
        struct span digits, content;
        REQUIRE(reader_exact(&report, 4, &digits) && span_to_number(digits, 16, &size));
        REQUIRE(size == 0 || (size > 4 && reader_exact(&report, size - 4, &content)));
    }
    REQUIRE(report.size == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    AUTO_PUSH push = {0};
    AUTO_PUSH early = {0};
    AUTO_BUFFER report = {0};
    struct error error;
    if (git_push_read(&push, input, &error) <= 0)
        return 0;
    int part = git_push_read(&early, span_slice(input, 0, size * 2 / 3), &error);
    REQUIRE(part == 0 || (part == 1 && early.count == push.count));
    git_push_reject(&push, reason_for, NULL, &report);
    check_packets(buffer_span(&report));
    return 0;
}
