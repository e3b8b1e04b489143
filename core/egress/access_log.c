#include "egress/access_log.h"

#include "base/memory.h"
#include "base/reader.h"

#include <string.h>

/* Successes and problems each have this much room, so that neither crowds the other out. Beyond the first
 * bound new entries lose their path, and beyond the second all but their code. */
#define MOST_WITH_PATHS 1000
#define MOST_WITH_HOSTS 1500
#define MAX_PATH_SIZE 1024
#define MAX_METHOD_SIZE 32

static bool same_text(const char *stored, struct span text)
{
    return span_equal(span_of(stored ? stored : ""), text);
}

static char *copy_unless_empty(struct span text)
{
    return text.size > 0 ? span_copy(text) : NULL;
}

/* Cuts at a slash, so that no half of a secret is left where no redact rule would know it. */
static struct span shortened(struct span path)
{
    if (path.size <= MAX_PATH_SIZE)
        return path;
    path.size = MAX_PATH_SIZE;
    while (path.size > 0 && !span_ends_with(path, "/"))
        path.size--;
    return path;
}

static struct ledger_entry *find(const struct ledger *ledger, const struct asked *key, const char *code)
{
    for (size_t i = 0; i < ledger->count; i++) {
        struct ledger_entry *entry = ledger->entries[i];
        if (entry->port == key->port && same_text(entry->path, key->path) &&
            same_text(entry->host, span_of(key->host)) && same_text(entry->method, span_of(key->method)) &&
            same_text(entry->code, span_of(code)))
            return entry;
    }
    return NULL;
}

static struct ledger_entry *add(struct ledger *ledger, const struct asked *key, const struct problem *problem)
{
    struct ledger_entry *entry = memory_new(sizeof *entry);
    *entry =
        (struct ledger_entry){copy_unless_empty(span_of(key->host)), copy_unless_empty(span_of(key->method)),
                              copy_unless_empty(key->path), key->port};
    if (problem) {
        entry->code = problem->code;
        entry->is_denial = problem->is_denial;
        entry->message = string_copy(problem->message);
        ledger->problem_count++;
    }
    ledger->entries = memory_resize(ledger->entries, (ledger->count + 1) * sizeof(struct ledger_entry *));
    return ledger->entries[ledger->count++] = entry;
}

struct ledger_entry *ledger_note(struct ledger *ledger, const struct asked *asked,
                                 const struct problem *problem)
{
    const char *method = asked->method && strlen(asked->method) <= MAX_METHOD_SIZE ? asked->method : "";
    const struct {
        struct asked key;
        size_t room;
    } forms[] = {{{asked->host, asked->port, method, shortened(asked->path)}, MOST_WITH_PATHS},
                 {{asked->host, asked->port, method, span_of("")}, MOST_WITH_HOSTS},
                 {{"", 0, "", span_of("")}, SIZE_MAX}};
    size_t used = problem ? ledger->problem_count : ledger->count - ledger->problem_count;
    struct ledger_entry *entry = NULL;
    for (size_t i = 0; !entry; i++) {
        entry = find(ledger, &forms[i].key, problem ? problem->code : "");
        if (!entry && (used < forms[i].room || i + 1 == COUNT_OF(forms)))
            entry = add(ledger, &forms[i].key, problem);
    }
    entry->count++;
    return entry;
}

static void put_unless_zero(struct writer *writer, const char *key, int64_t number)
{
    if (number != 0)
        put_int(writer, key, number);
}

void ledger_write(const struct ledger *ledger, struct writer *writer)
{
    write_array(writer);
    for (size_t i = 0; i < ledger->count; i++) {
        const struct ledger_entry *entry = ledger->entries[i];
        if (entry->count == 0 && entry->sent == 0 && entry->received == 0)
            continue;
        write_map(writer);
        put_text(writer, "host", entry->host);
        put_unless_zero(writer, "port", entry->port);
        put_text(writer, "method", entry->method);
        put_text(writer, "path", entry->path);
        put_text(writer, "decision", entry->is_denial ? "deny" : "allow");
        put_text(writer, "code", entry->code);
        put_text(writer, "message", entry->message);
        put_unless_zero(writer, "status", entry->status);
        put_int(writer, "count", entry->count);
        put_int(writer, "sent", entry->sent);
        put_int(writer, "received", entry->received);
        write_end(writer);
    }
    write_end(writer);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++) {
        struct ledger_entry *entry = ledger->entries[i];
        free(entry->host);
        free(entry->method);
        free(entry->path);
        free(entry->message);
        free(entry);
    }
    free(ledger->entries);
    *ledger = (struct ledger){0};
}
