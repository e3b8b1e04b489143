#include "gateway/jobs/artifacts.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include <string.h>

/* Markers can be longer than what they replace. */
#define MAX_SCREENED_SIZE (128 * MIB)
#define READ_SIZE (16 * KIB)
#define SCREENING_PER_STEP_US 10000

struct export
{
    struct action *action;
    void (*done)(struct action * action, const char *failure);
    const struct run_report *report;
    size_t index;
    char *names[RUN_MAX_ARTIFACTS];
    size_t total_size;

    /* The file in hand. `screen` is NULL between files. */
    struct screen_stream *screen;
    struct crypto_hasher *hasher;
    struct buffer screened;
    size_t unread;
    size_t size;
    int64_t part;
    /* A binary file is read twice: to look for a match, and then to copy it as it is. */
    enum { PASS_SCREENS, PASS_SCANS, PASS_COPIES } pass;
    int64_t hidden_before;

    /* What the store reads in place. */
    struct document encoded_parts;
    struct artifact_part *parts;
    struct artifact_parts stored;
};

static void note_skipped(struct action *action, const char *name, const char *reason)
{
    struct writer *skipped = &action->artifacts_skipped;
    if (skipped->bytes.size == 0)
        write_array(skipped);
    write_map(skipped);
    write_text(skipped, "name");
    screen_value(&action->tally, &(value_t){MSGPACK_OBJECT_STR, .via.str = {(uint32_t)strlen(name), name}},
                 skipped);
    put_text(skipped, "reason", reason);
    write_end(skipped);
}

/* By its start. UTF-16 with its mark is text. */
static bool is_binary(int file)
{
    char bytes[READ_SIZE];
    ssize_t count = pread(file, bytes, sizeof bytes, 0);
    struct span start = {bytes, count > 0 ? (size_t)count : 0};
    if (span_equal(span_slice(start, 0, 2), span_of("\xFF\xFE")) ||
        span_equal(span_slice(start, 0, 2), span_of("\xFE\xFF")))
        return false;
    return memchr(bytes, '\0', start.size) || !utf8_valid(span_slice(start, 0, utf8_whole_prefix(start)));
}

static int begin_file(struct export *export, struct error *error)
{
    const struct run_artifact *listed = &export->report->artifacts[export->index];
    AUTO_BUFFER name = {0};
    if (screen_text(&export->action->tally, span_of(listed->name), &name, error) < 0)
        return -1;
    for (size_t i = 0; i < export->index; i++) {
        if (export->names[i] && strcmp(export->names[i], buffer_text(&name)) == 0) {
            note_skipped(export->action, listed->name, "once screened, its name is that of another");
            export->index++;
            return 0;
        }
    }
    export->names[export->index] = string_copy(buffer_text(&name));
    export->screen = screen_stream_new(&export->action->tally);
    export->hasher = crypto_hash_begin();
    export->unread = listed->size;
    export->size = 0;
    export->part = 0;
    export->pass = is_binary(export->report->artifacts[export->index].fd) ? PASS_SCANS : PASS_SCREENS;
    export->hidden_before = export->action->tally.hidden;
    return 0;
}

static struct digest drop_file(struct export *export)
{
    screen_stream_free(export->screen);
    export->screen = NULL;
    return crypto_hash_end(export->hasher);
}

static void end_file(struct export *export)
{
    struct writer *artifacts = &export->action->artifacts;
    struct digest hash = drop_file(export);
    write_map(artifacts);
    put_text(artifacts, "name", export->names[export->index++]);
    put_int(artifacts, "size", (int64_t) export->size);
    put_text(artifacts, "sha256", digest_hex(&hash).text);
    write_end(artifacts);
}

static void write_part(struct export *export, struct span data, struct writer *parts)
{
    write_map(parts);
    put_text(parts, "name", export->names[export->index]);
    put_int(parts, "part", export->part++);
    put_binary(parts, "data", data);
    write_end(parts);
    crypto_hash_add(export->hasher, data);
    export->size += data.size;
    export->total_size += data.size;
    buffer_consume(&export->screened, data.size);
}

static void end_scan(struct export *export)
{
    const struct run_artifact *listed = &export->report->artifacts[export->index];
    if (export->action->tally.hidden > export->hidden_before) {
        note_skipped(export->action, listed->name, "it is binary and holds a match, so it is withheld");
        drop_file(export);
        export->index++;
        return;
    }
    lseek(export->report->artifacts[export->index].fd, 0, SEEK_SET);
    export->unread = listed->size;
    export->pass = PASS_COPIES;
}

/* Returns how many bytes it read. */
static ssize_t advance_file(struct export *export, struct writer *parts, struct error *error)
{
    char bytes[READ_SIZE];
    ssize_t count = read(export->report->artifacts[export->index].fd, bytes,
                         export->unread < READ_SIZE ? export->unread : READ_SIZE);
    if (count < 0)
        return error_errno(error, "read an artifact");
    export->unread -= (size_t)count;
    if (export->pass == PASS_COPIES)
        buffer_append(&export->screened, bytes, (size_t)count);
    else if (screen_stream_feed(export->screen, (struct span){bytes, (size_t)count},
                                count ? SCREEN_MORE : SCREEN_LAST, &export->screened, error) < 0)
        return -1;
    if (export->pass == PASS_SCANS) {
        export->screened.size = 0;
        if (count == 0)
            end_scan(export);
        return count;
    }
    if (export->total_size + export->screened.size > MAX_SCREENED_SIZE)
        return error_set(error, "the artifacts grow beyond %zu MiB when they are screened",
                         MAX_SCREENED_SIZE / MIB);
    while (export->screened.size >= STORE_PART_SIZE)
        write_part(export, span_slice(buffer_span(&export->screened), 0, STORE_PART_SIZE), parts);
    if (count == 0) {
        write_part(export, buffer_span(&export->screened), parts);
        end_file(export);
    }
    return count;
}

static void finish(struct export *export, const char *failure)
{
    if (export->screen)
        drop_file(export);
    for (size_t i = 0; i < export->report->artifact_count; i++)
        free(export->names[i]);
    buffer_free(&export->screened);
    export->done(export->action, failure);
    free(export);
}

/* Reads about one part's worth, then waits for the store. That bounds memory, and lets the loop turn. */
static void step(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct export *export = context;
    struct action *action = export->action;
    document_free(&export->encoded_parts);
    free(export->parts);
    export->parts = NULL;
    if (failure || action->output_blocked || export->index == export->report->artifact_count) {
        finish(export, store_error_message(failure));
        return;
    }
    AUTO_WRITER input = {0};
    struct error error;
    write_array(&input);
    int64_t stop_at_us = action->tally.spent_us + SCREENING_PER_STEP_US;
    for (size_t consumed = 0; consumed < STORE_PART_SIZE && export->index < export->report->artifact_count &&
                              action->tally.spent_us < stop_at_us;) {
        ssize_t count = export->screen ? advance_file(export, &input, &error) : begin_file(export, &error);
        if (count < 0) {
            log_line("action %s: %s", action->id, error.text);
            action->output_blocked = true;
            finish(export, NULL);
            return;
        }
        consumed += (size_t)count;
    }
    writer_decode(&input, &export->encoded_parts);
    size_t count = value_count(&export->encoded_parts.root);
    export->parts = memory_new((count + 1) * sizeof *export->parts);
    for (size_t i = 0; i < count; i++) {
        const value_t *part = value_at(&export->encoded_parts.root, i);
        export->parts[i] = (struct artifact_part){field_text_or(part, "name", ""), field_int(part, "part", 0),
                                                  field_bytes(part, "data")};
    }
    export->stored = (struct artifact_parts){action->id, action->caller.agent, export->parts, count};
    store_put_artifacts(action->gateway->store, &export->stored, step, export);
}

void export_artifacts(struct action *action, void (*done)(struct action *action, const char *failure))
{
    const value_t *skipped = &action->run.artifacts_skipped.root;
    for (size_t i = 0; i < value_count(skipped); i++)
        note_skipped(action, field_text_or(value_at(skipped, i), "name", ""),
                     field_text(value_at(skipped, i), "reason"));
    struct export *export = memory_new(sizeof *export);
    *export = (struct export){.action = action, .done = done, .report = &action->run};
    write_array(&action->artifacts);
    step(export, NULL, NULL);
}
