#include "cli/commands/replay_report.h"

#include "base/memory.h"
#include "cli/display.h"

#include <search.h>
#include <stdio.h>

/* Beyond this, changes are counted in one more group of their kind. */
#define MOST_GROUPS 2000
#define EXAMPLES 3

static const struct {
    const char *name;
    const char *heading;
} kinds[] = {{"newly_allowed", "Newly allowed"},
             {"wider", "Allowed with a wider job"},
             {"job_changed", "Allowed with another job"},
             {"newly_asked", "Newly needing approval"},
             {"newly_denied", "Newly denied"},
             {"code_changed", "With another code"}};

enum { CAPABILITY, TEAM, DETAIL, KEY_COUNT };
static const char *const key_names[KEY_COUNT] = {"capability", "team", "detail"};

struct group {
    size_t kind;
    char *keys[KEY_COUNT];
    int64_t count;
    char *examples[EXAMPLES];
};

static size_t kind_of(const value_t *change)
{
    size_t kind = 0;
    while (kind + 1 < COUNT_OF(kinds) && !field_is(change, "kind", kinds[kind].name))
        kind++;
    return kind;
}

static int compare_keys(const void *left_group, const void *right_group)
{
    const struct group *left = left_group, *right = right_group;
    int order = (int)left->kind - (int)right->kind;
    for (size_t i = 0; order == 0 && i < KEY_COUNT; i++)
        order = strcmp(left->keys[i], right->keys[i]);
    return order;
}

static struct group *group_for(struct replay_report *report, const value_t *change)
{
    struct group wanted = {.kind = kind_of(change)};
    for (size_t i = 0; i < KEY_COUNT; i++)
        wanted.keys[i] = (char *)field_bytes(change, key_names[i]).data;
    if (report->group_count >= MOST_GROUPS && !tfind(&wanted, &report->groups, compare_keys))
        wanted = (struct group){wanted.kind, {"(others)", "*", ""}};
    struct group **found = tfind(&wanted, &report->groups, compare_keys);
    if (found)
        return *found;
    struct group *group = memory_new(sizeof *group);
    group->kind = wanted.kind;
    for (size_t i = 0; i < KEY_COUNT; i++)
        group->keys[i] = string_copy(wanted.keys[i]);
    if (!tsearch(group, &report->groups, compare_keys))
        memory_exhausted();
    report->group_count++;
    return group;
}

void replay_report_add(struct replay_report *report, const value_t *answer)
{
    const value_t *changes = field(answer, "changes");
    report->replayed += field_int(answer, "replayed", 0);
    report->erased += field_int(answer, "erased", 0);
    report->redacted += field_int(answer, "redacted", 0);
    report->changed += (int64_t)value_count(changes);
    for (size_t i = 0; i < value_count(changes); i++) {
        struct group *group = group_for(report, value_at(changes, i));
        if (group->count < EXAMPLES)
            group->examples[group->count] = string_copy(field_text(value_at(changes, i), "action"));
        group->count++;
    }
}

static void collect(const void *node, VISIT visit, void *groups)
{
    if (visit == postorder || visit == leaf)
        buffer_append(groups, *(struct group *const *)node, sizeof(struct group));
}

static int compare_importance(const void *left_group, const void *right_group)
{
    const struct group *left = left_group, *right = right_group;
    if (left->kind == right->kind && left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return compare_keys(left, right);
}

void replay_report_write(const struct replay_report *report, struct writer *writer)
{
    AUTO_BUFFER collected = {0};
    struct group *groups = (struct group *)buffer_reserve(&collected, report->group_count * sizeof *groups);
    twalk_r(report->groups, collect, &collected);
    qsort(groups, report->group_count, sizeof *groups, compare_importance);
    write_map(writer);
    put_int(writer, "replayed", report->replayed);
    put_int(writer, "changed", report->changed);
    put_int(writer, "erased", report->erased);
    put_int(writer, "redacted", report->redacted);
    put_array(writer, "groups");
    for (const struct group *group = groups; group < groups + report->group_count; group++) {
        write_map(writer);
        put_text(writer, "kind", kinds[group->kind].name);
        for (size_t i = 0; i < KEY_COUNT; i++)
            put_text(writer, key_names[i], group->keys[i]);
        put_int(writer, "count", group->count);
        put_array(writer, "examples");
        for (size_t i = 0; i < EXAMPLES && group->examples[i]; i++)
            write_text(writer, group->examples[i]);
        write_end(writer);
        write_end(writer);
    }
    write_end(writer);
    write_end(writer);
}

static void free_group(void *node)
{
    struct group *group = node;
    for (size_t i = 0; i < KEY_COUNT; i++)
        free(group->keys[i]);
    for (size_t i = 0; i < EXAMPLES; i++)
        free(group->examples[i]);
    free(group);
}

void replay_report_free(struct replay_report *report)
{
    tdestroy(report->groups, free_group);
}

void replay_report_print(const value_t *written)
{
    const value_t *groups = field(written, "groups");
    for (size_t i = 0; i < value_count(groups); i++) {
        const value_t *group = value_at(groups, i);
        if (i == 0 || kind_of(group) != kind_of(value_at(groups, i - 1)))
            printf("%s:\n", kinds[kind_of(group)].heading);
        printf("%7lld  ", (long long)field_int(group, "count", 0));
        display_field(group, "capability");
        printf(" by team %s%s", field_text_or(group, "team", ""),
               field_bytes(group, "detail").size ? ": " : "");
        display_field(group, "detail");
        printf(" (such as %s)\n", value_bytes(value_at(field(group, "examples"), 0)).data);
    }
    printf("%lld of %lld replayed decisions would change.\n", (long long)field_int(written, "changed", 0),
           (long long)field_int(written, "replayed", 0));
    if (field_int(written, "erased", 0) > 0)
        printf("%lld could not be replayed, because their payload was erased.\n",
               (long long)field_int(written, "erased", 0));
    if (field_int(written, "redacted", 0) > 0)
        printf("%lld could not be replayed, because their arguments were redacted.\n",
               (long long)field_int(written, "redacted", 0));
}
