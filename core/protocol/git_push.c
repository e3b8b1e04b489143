#include "protocol/git_push.h"

#include "base/memory.h"
#include "base/reader.h"

#include <ctype.h>

#define LENGTH_SIZE 4
#define MAX_REF_SIZE 1024
#define FLUSH "0000"
/* With its length and its band, a piece fits the smaller of git's two side bands. */
#define SIDE_BAND_PIECE 995

enum packet { PACKET_LINE, PACKET_FLUSH, PACKET_INCOMPLETE, PACKET_MALFORMED };

static enum packet read_packet(struct span *rest, struct span *line)
{
    struct span digits;
    uint64_t size;
    if (!reader_exact(rest, LENGTH_SIZE, &digits))
        return PACKET_INCOMPLETE;
    if (!span_to_number(digits, 16, &size) || (size > 0 && size <= LENGTH_SIZE))
        return PACKET_MALFORMED;
    if (size == 0)
        return PACKET_FLUSH;
    if (!reader_exact(rest, size - LENGTH_SIZE, line))
        return PACKET_INCOMPLETE;
    line->size -= span_ends_with(*line, "\n");
    return PACKET_LINE;
}

static bool consists_of(struct span text, int (*is_member)(int))
{
    for (size_t i = 0; i < text.size; i++) {
        if (!is_member((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

static int is_zero(int byte)
{
    return byte == '0';
}

static int is_not_blank(int byte)
{
    return byte > ' ' && byte != 0x7f;
}

/* SHA-1 or SHA-256. */
static bool is_object_id(struct span text)
{
    return (text.size == 40 || text.size == 64) && consists_of(text, isxdigit);
}

/* Git reads capabilities after a NUL on any command's line. */
static struct span take_capabilities(struct git_push *push, struct span line)
{
    size_t size = 0;
    while (size < line.size && line.data[size] != '\0')
        size++;
    struct span command = reader_take(&line, size);
    push->uses_side_band |= span_has(line, "side-band");
    push->has_options |= span_has(line, "push-options");
    return command;
}

static int read_command(struct git_push *push, struct span line, struct error *error)
{
    line = take_capabilities(push, line);
    struct span before = reader_until(&line, " ");
    bool spaced = reader_skip(&line, " ");
    if (span_equal(before, span_of("push-cert")))
        return error_set(error, "a signed push cannot be checked");
    if (span_equal(before, span_of("shallow")) && is_object_id(line))
        return 0;
    struct span after = reader_until(&line, " ");
    if (!spaced || !is_object_id(before) || !is_object_id(after) || !reader_skip(&line, " ") ||
        line.size == 0 || line.size > MAX_REF_SIZE || !consists_of(line, is_not_blank))
        return error_set(error, "a command of the push is malformed");
    push->commands = memory_resize(push->commands, (push->count + 1) * sizeof *push->commands);
    push->commands[push->count++] = (struct git_command){line, consists_of(after, is_zero)};
    return 0;
}

int git_push_read(struct git_push *push, struct span body, struct error *error)
{
    struct span rest = span_slice(body, 0, GIT_MAX_COMMANDS_SIZE), line;
    enum packet packet;
    while ((packet = read_packet(&rest, &line)) == PACKET_LINE) {
        if (read_command(push, line, error) < 0)
            return -1;
    }
    if (packet == PACKET_MALFORMED)
        return error_set(error, "the push is not in git's packet format");
    if (packet == PACKET_INCOMPLETE && body.size >= GIT_MAX_COMMANDS_SIZE)
        return error_set(error, "the push names too many refs");
    return packet == PACKET_FLUSH;
}

void git_push_free(struct git_push *push)
{
    free(push->commands);
    *push = (struct git_push){0};
}

static void write_packet(struct buffer *out, const char *prefix, struct span content)
{
    buffer_format(out, "%04zx%s", LENGTH_SIZE + span_of(prefix).size + content.size, prefix);
    buffer_add(out, content);
}

void git_push_reject(const struct git_push *push,
                     const char *(*reason_for)(const void *context, const struct git_command *command),
                     const void *context, struct buffer *out)
{
    AUTO_BUFFER report = {0};
    write_packet(&report, "unpack ", span_of("ok\n"));
    for (size_t i = 0; i < push->count; i++) {
        const struct git_command *command = &push->commands[i];
        AUTO_FREE char *line = string_format("%.*s %s\n", (int)command->ref.size, command->ref.data,
                                             reason_for(context, command));
        write_packet(&report, "ng ", span_of(line));
    }
    buffer_add(&report, span_of(FLUSH));
    if (!push->uses_side_band) {
        buffer_add(out, buffer_span(&report));
        return;
    }
    for (struct span rest = buffer_span(&report); rest.size > 0;)
        write_packet(out, "\1", reader_take(&rest, SIDE_BAND_PIECE));
    buffer_add(out, span_of(FLUSH));
}
