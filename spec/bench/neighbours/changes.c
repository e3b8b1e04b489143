/* Heavy cases that make, apply and erase changes. */
#include "heavy.h"

#include "base/file.h"
#include "base/memory.h"
#include "rpc/json.h"

#define REVERSED_FILES 30
#define REVERSED_LINES 100000
#define DISTINCT_LINES 1000
#define LARGE_CHANGES 8
#define PRUNED_CHANGES 200
#define PENDING_CALLS 100
#define PENDING_SIZE 84000
#define APPLIED_DIRECTORIES 99
#define APPLIED_FILES_EACH 100
#define SLOW_DISK LUNETTE_BUILD "/spec/libbench_slow_disk.so"

static const char policy[] = HEAVY_ASKED_POLICY
    "capability 'edit' { effect = 'propose', input = { script = types.string() },\n"
    "  job = function(args)\n"
    "    return { argv = { 'sh', '-ec', args.script }, workspace = 'tree', mode = 'change' } end }\n"
    "use 'changes' {}\n";

static const value_t *receive_change(struct client *client, size_t least_paths, struct document *reply)
{
    const value_t *change = field(heavy_receive_action(client, "ok", reply), "change");
    if (value_count(field(change, "files")) < least_paths)
        bench_fail("a change", "it has too few paths");
    return change;
}

static void write_repeating_files(const struct daemon *daemon, struct client *client)
{
    (void)client;
    AUTO_BUFFER lines = {0};
    for (int line = 0; line < REVERSED_LINES; line++)
        buffer_format(&lines, "%d\n", line % DISTINCT_LINES);
    for (int file = 0; file < REVERSED_FILES; file++) {
        AUTO_FREE char *name = string_format("tree/%d", file);
        heavy_write_file(daemon, name, buffer_span(&lines));
    }
}

static void reverse_files(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)number;
    AUTO_DOCUMENT reply = {0};
    heavy_send_call(client, "edit", "script",
                    "for name in *; do tac $name >/tmp/new; cat /tmp/new >$name; done");
    struct span diff = field_bytes(receive_change(client, REVERSED_FILES, &reply), "diff");
    if (!memmem(diff.data, diff.size, "\n@@ ", 4))
        bench_fail("a change", "its diff has no hunk");
}

const struct heavy_case heavy_reversal = {"reversal",
                                          "a change reverses 30 files of 100,000 short, repeating lines",
                                          policy, .prepare = write_repeating_files, .round = reverse_files};

static void make_large_changes(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)number;
    AUTO_DOCUMENT reply = {0};
    for (int i = 0; i < LARGE_CHANGES; i++)
        heavy_send_call(client, "edit", "script",
                        "seq 4000000 | head -c 30000000 >large; test $(stat -c %s large) = 30000000");
    for (int i = 0; i < LARGE_CHANGES; i++)
        receive_change(client, 1, &reply);
}

const struct heavy_case heavy_large_changes = {"changes", "eight changes of 30 MB at once", policy,
                                               .round = make_large_changes};

static void make_large_pending_calls(const struct daemon *daemon, struct client *client)
{
    (void)daemon;
    AUTO_BUFFER text = {0};
    char id[ACTION_ID_SIZE];
    while (text.size < PENDING_SIZE)
        buffer_format(&text, "line %zu of a long request\n", text.size);
    for (int i = 0; i < PENDING_CALLS; i++)
        heavy_ask(client, buffer_text(&text), id);
}

static void make_and_prune_changes(const struct daemon *daemon, struct client *client, int number)
{
    (void)number;
    AUTO_DOCUMENT reply = {0};
    AUTO_DOCUMENT counts = {0};
    AUTO_BUFFER printed = {0};
    struct error error;
    for (int i = 0; i < PRUNED_CHANGES; i++) {
        heavy_send_call(client, "edit", "script", "echo new >file");
        receive_change(client, 1, &reply);
    }
    bench_run((const char *[]){bench_program, "audit", "prune", "--before", "0s", "--json", "--state",
                               daemon->state, NULL},
              &printed);
    if (json_to_document(buffer_span(&printed), &counts, &error) < 0 ||
        field_int(&counts.root, "erased", 0) < PRUNED_CHANGES ||
        field_int(&counts.root, "in_use", 0) < PENDING_CALLS)
        bench_fail("audit prune erased or spared too few", buffer_text(&printed));
}

const struct heavy_case heavy_prune = {
    "prune", "audit prune of 200 changes, beside 100 pending calls of 84 kB", policy,
    .prepare = make_large_pending_calls, .round = make_and_prune_changes};

/* The loader only warns of a library that it cannot preload. */
static void require_slow_disk(const struct daemon *daemon, struct client *client)
{
    bench_call_named(client, "true");
    AUTO_FREE char *path = string_format("/proc/%d/maps", heavy_find_worker(daemon, "launcher"));
    AUTO_BUFFER maps = {0};
    struct error error;
    if (file_read(AT_FDCWD, path, MIB, &maps, &error) < 0)
        bench_fail("the launcher's memory map, which only root can read", error.text);
    if (!strstr(buffer_text(&maps), strrchr(SLOW_DISK, '/')))
        bench_fail(SLOW_DISK, "the launcher has not loaded it");
}

static void require_applied(const struct daemon *daemon, int number)
{
    AUTO_FREE char *expected = string_format("round %d\n", number);
    struct error error;
    for (int i = 0; i < APPLIED_DIRECTORIES * APPLIED_FILES_EACH; i++) {
        AUTO_FREE char *path = string_format("%s/tree/%d/%d", daemon->folder, i / APPLIED_FILES_EACH + 1,
                                             i % APPLIED_FILES_EACH + 1);
        AUTO_BUFFER content = {0};
        if (file_read(AT_FDCWD, path, KIB, &content, &error) < 0 ||
            strcmp(buffer_text(&content), expected) != 0)
            bench_fail(path, "it is not as the change has it");
    }
}

static void make_and_apply_change(const struct daemon *daemon, struct client *client, int number)
{
    AUTO_DOCUMENT reply = {0};
    AUTO_FREE char *script = string_format("names=$(seq %d); mkdir -p $(seq %d)\n"
                                           "for top in *; do for name in $names; do\n"
                                           "  echo round %d >$top/$name\n"
                                           "done; done",
                                           APPLIED_FILES_EACH, APPLIED_DIRECTORIES, number);
    heavy_send_call(client, "edit", "script", script);
    const value_t *change = receive_change(client, (size_t)APPLIED_DIRECTORIES * APPLIED_FILES_EACH, &reply);
    heavy_send_call(client, "apply_change", "change", field_text(change, "id"));
    heavy_receive_action(client, "ok", &reply);
    require_applied(daemon, number);
}

const struct heavy_case heavy_apply = {"apply",
                                       "an apply of 9,900 files, where each sync takes 10 ms",
                                       policy,
                                       SLOW_DISK,
                                       .prepare = require_slow_disk,
                                       .round = make_and_apply_change};
