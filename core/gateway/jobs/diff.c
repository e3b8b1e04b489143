#include "gateway/jobs/diff.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "gateway/offload.h"
#include "patch/patch.h"

#include <search.h>
#include <sys/stat.h>

#include <string.h>

#define MAX_DIFF_SIZE (8 * MIB)
/* Many paths can share one content. Beyond this much screening, a content is not looked at again, and its
 * further files are left out of the diff. */
#define MOST_SCREENED_SIZE (128 * MIB)
#define USUAL_FOLDER_MODE 0755

struct description {
    struct screen_tally *tally;
    struct change change;
    /* For each entry, the other half of its rename, or NULL. */
    const struct change_entry **partners;
    struct buffer diff;
    struct patch_budget budget;
    size_t screened_size;
    /* A tree of struct known_content. */
    void *known;
    /* For rules, and with screened paths for people. */
    struct writer files;
    struct writer shown;
};

struct screened_side {
    struct patch_side side;
    struct buffer path;
    struct buffer content;
    bool is_left_out;
};

struct known_content {
    struct digest hash;
    bool is_masked;
};

static void screened_side_free(struct screened_side *screened)
{
    buffer_free(&screened->path);
    buffer_free(&screened->content);
}

static bool is_only(const struct node *present, const struct node *absent)
{
    return present->kind == NODE_FILE && present->content.size > 0 && absent->kind == NODE_NONE;
}

static void find_renames(struct description *description)
{
    const struct change *change = &description->change;
    for (size_t to = 0; to < change->count; to++) {
        const struct change_entry *added = &change->entries[to];
        for (size_t from = 0;
             is_only(&added->new, &added->old) && !description->partners[to] && from < change->count;
             from++) {
            const struct change_entry *deleted = &change->entries[from];
            if (description->partners[from] ||
                memcmp(&deleted->old.hash, &added->new.hash, DIGEST_SIZE) != 0 ||
                !is_only(&deleted->old, &deleted->new))
                continue;
            description->partners[from] = added;
            description->partners[to] = deleted;
        }
    }
}

static int compare_contents(const void *left, const void *right)
{
    return memcmp(left, right, DIGEST_SIZE);
}

/* Returns 1 if screening has changed it. */
static int screen_content(struct description *description, const struct node *node,
                          struct screened_side *screened, struct error *error)
{
    if (node->content.size == 0)
        return 0;
    struct known_content **known = tfind(&node->hash, &description->known, compare_contents);
    screened->is_left_out = known && description->screened_size > MOST_SCREENED_SIZE;
    if (screened->is_left_out)
        return (*known)->is_masked;
    description->screened_size += node->content.size;
    if (screen_text(description->tally, node->content, &screened->content, error) < 0)
        return -1;
    struct known_content found = {node->hash, !span_equal(buffer_span(&screened->content), node->content)};
    if (!known && !tsearch(memcpy(memory_new(sizeof found), &found, sizeof found), &description->known,
                           compare_contents))
        memory_exhausted();
    return found.is_masked;
}

/* Returns 1 if screening has changed anything. */
static int screen_side(struct description *description, const char *path, const struct node *node,
                       struct screened_side *screened, struct error *error)
{
    int is_masked = screen_text(description->tally, span_of(path), &screened->path, error) < 0
                        ? -1
                        : screen_content(description, node, screened, error);
    if (is_masked < 0)
        return -1;
    screened->side = (struct patch_side){node_has_content(node) ? buffer_text(&screened->path) : NULL, *node};
    screened->side.node.content = buffer_span(&screened->content);
    return is_masked || !span_equal(buffer_span(&screened->path), span_of(path));
}

/* Returns false, and writes nothing, if the diff has no room for it. */
static bool add_patch(struct buffer *diff, struct patch_budget *budget, const struct patch_side *old,
                      const struct patch_side *new)
{
    static const struct patch_side nothing = {.node.content = {""}};
    size_t start = diff->size;
    bool changes_kind = old->path && new->path && old->node.kind != new->node.kind;
    if (new->node.content.size > MAX_DIFF_SIZE || old->node.content.size > MAX_DIFF_SIZE)
        return false;
    patch_write(old, changes_kind ? &nothing : new, budget, diff);
    if (changes_kind)
        patch_write(&nothing, new, budget, diff);
    bool fits = diff->size <= MAX_DIFF_SIZE;
    diff->size = fits ? diff->size : start;
    return fits;
}

/* A folder that comes or goes with what is in it says nothing new. */
static bool is_implied(const struct change *change, size_t index)
{
    const struct change_entry *entry = &change->entries[index];
    struct span next = span_of(index + 1 < change->count ? change->entries[index + 1].path : "");
    bool has_children =
        span_equal(reader_take(&next, strlen(entry->path)), span_of(entry->path)) && reader_skip(&next, "/");
    return has_children && ((entry->old.kind == NODE_FOLDER && entry->new.kind == NODE_NONE) ||
                            (entry->old.kind == NODE_NONE && entry->new.kind == NODE_FOLDER &&
                             entry->new.mode == USUAL_FOLDER_MODE));
}

static void put_mode(struct writer *writer, const char *key, const struct node *node)
{
    AUTO_FREE char *octal =
        node->kind == NODE_FILE || node->kind == NODE_FOLDER ? string_format("%03o", node->mode) : NULL;
    put_text(writer, key, octal);
}

/* Leaves the map open. */
static void begin_file(struct writer *list, const char *path, const struct change_entry *entry,
                       const struct node *source)
{
    static const char *const kinds[] = {[NODE_FILE] = "file", [NODE_LINK] = "link", [NODE_FOLDER] = "folder"};
    write_map(list);
    put_text(list, "path", path);
    put_text(list, "op",
             entry->old.kind == NODE_NONE   ? "add"
             : entry->new.kind == NODE_NONE ? "delete"
                                            : "modify");
    put_text(list, "kind", kinds[entry->new.kind == NODE_NONE ? entry->old.kind : entry->new.kind]);
    bool changes_kind =
        entry->old.kind != entry->new.kind && entry->old.kind != NODE_NONE && entry->new.kind != NODE_NONE;
    put_text(list, "old_kind", changes_kind ? kinds[entry->old.kind] : NULL);
    put_mode(list, "mode", &entry->new);
    if (source->mode != entry->new.mode && entry->new.kind != NODE_NONE)
        put_mode(list, "old_mode", source);
    if (patch_is_binary(entry->old.content, entry->new.content))
        put_bool(list, "binary", true);
}

static int describe_entry(struct description *description, size_t index, struct error *error)
{
    const struct change_entry *entry = &description->change.entries[index],
                              *partner = description->partners[index];
    const struct change_entry *source = partner && entry->old.kind == NODE_NONE ? partner : entry;
    AUTO(screened_side_free) struct screened_side old = {0};
    AUTO(screened_side_free) struct screened_side new = {0};
    int old_is_masked = screen_side(description, source->path, &source->old, &old, error);
    int new_is_masked =
        old_is_masked < 0 ? -1 : screen_side(description, entry->path, &entry->new, &new, error);
    if (new_is_masked < 0)
        return -1;
    if (is_implied(&description->change, index))
        return 0;
    bool is_in_diff =
        (partner && source == entry) ||
        (!old.is_left_out &&
         !new.is_left_out &&add_patch(&description->diff, &description->budget, &old.side, &new.side));
    begin_file(&description->files, entry->path, entry, &source->old);
    write_end(&description->files);
    begin_file(&description->shown, buffer_text(&new.path), entry, &source->old);
    put_text(&description->shown, "from", source != entry ? buffer_text(&old.path) : NULL);
    if (old_is_masked || new_is_masked)
        put_bool(&description->shown, "screened", true);
    if (!is_in_diff)
        put_bool(&description->shown, "cut", true);
    write_end(&description->shown);
    return 0;
}

static int describe_all(struct description *description, struct span bytes, struct error *error)
{
    int64_t masked_before = description->tally->masked;
    if (change_decode(&description->change, bytes, false, error) < 0)
        return -1;
    description->partners = memory_new(description->change.count * sizeof(const struct change_entry *));
    find_renames(description);
    write_array(&description->files);
    write_array(&description->shown);
    for (size_t i = 0; i < description->change.count; i++) {
        if (describe_entry(description, i, error) < 0)
            return -1;
    }
    /* A change is stored as it is, and a credential must never be. */
    return description->tally->masked > masked_before ? error_set(error, "its change holds a credential") : 0;
}

size_t diff_cost(const struct run_report *report)
{
    struct stat status;
    if (!report->has_change)
        return 0;
    /* Its size does not tell how often a content is used, so whatever is not tiny is long work. */
    bool is_tiny =
        fstat(report->change_fd, &status) == 0 &&
        (size_t)status.st_size + offload_size_of(&report->change_skipped.root) <= OFFLOAD_MOST_ON_LOOP;
    return is_tiny ? OFFLOAD_MOST_ON_LOOP : SIZE_MAX;
}

static void keep(struct diff *diff, struct description *description, struct action *action,
                 const struct run_report *report)
{
    struct digest digest = crypto_hash(diff->change.bytes);
    diff->text = description->diff;
    description->diff = (struct buffer){0};
    writer_decode(&description->shown, &diff->files);
    screen_value(&action->tally, &report->change_skipped.root, &diff->skipped);

    write_map(&diff->proposal);
    put_fields(&diff->proposal, action->verdict.job, "workspace", NULL);
    put_text(&diff->proposal, "digest", digest_hex(&digest).text);
    put_encoded(&diff->proposal, "files", writer_finish(&description->files));
    put_encoded(&diff->proposal, "shown", writer_finish(&description->shown));
    put_string(&diff->proposal, "diff", buffer_span(&diff->text));
    put_encoded(&diff->proposal, "skipped", writer_finish(&diff->skipped));
    writer_finish(&diff->proposal);
}

void diff_make(struct diff *diff, struct action *action, const struct run_report *report)
{
    struct description description = {&action->tally};
    struct error error;
    if (!report->has_change || action->output.is_blocked)
        return;
    action->tally.keeps_invisible = true;
    action->output.is_blocked = change_map(report->change_fd, NULL, &diff->change, &error) < 0 ||
                                describe_all(&description, diff->change.bytes, &error) < 0;
    action->tally.keeps_invisible = false;
    if (action->output.is_blocked)
        log_line("action %s: %s", action->id, error.text);
    else if (description.change.count > 0 || report->exit_code == 0)
        keep(diff, &description, action, report);

    change_free(&description.change);
    free(description.partners);
    tdestroy(description.known, free);
    buffer_free(&description.diff);
    writer_free(&description.files);
    writer_free(&description.shown);
}

size_t diff_size(const struct diff *diff)
{
    return diff->proposal.bytes.size;
}

void diff_put(struct diff *diff, struct action *action, struct writer *result, struct outcome *outcome)
{
    const value_t *files = &diff->files.root;
    struct span kept = span_slice(buffer_span(&diff->text), 0, action->verdict.output_limit);
    if (diff->proposal.bytes.size == 0)
        return;
    outcome->change = diff->change.bytes;
    outcome->proposal = buffer_span(&diff->proposal.bytes);

    while (kept.size < diff->text.size && kept.size > 0 && !span_ends_with(kept, "\n"))
        kept.size--;
    bool is_cut = kept.size < diff->text.size;
    for (size_t i = 0; i < value_count(files); i++)
        is_cut |= field_true(value_at(files, i), "cut");
    put_map(result, "change");
    put_text(result, "id", action->id);
    /* People see what is invisible as escapes. The agent gets it removed, and so screened once more. */
    write_text(result, "files");
    screen_value(&action->tally, files, result);
    AUTO_BUFFER visible = {0};
    struct error ignored;
    bool is_screened = screen_text(&action->tally, kept, &visible, &ignored) == 0;
    put_string(result, "diff", is_screened ? buffer_span(&visible) : span_of(""));
    put_bool(result, "truncated", is_cut || !is_screened);
    put_fields(result, action->verdict.job, "workspace", NULL);
    put_encoded(result, "skipped", writer_finish(&diff->skipped));
    write_end(result);
    buffer_free(&diff->text);
}

void diff_free(struct diff *diff)
{
    mapping_free(&diff->change);
    buffer_free(&diff->text);
    document_free(&diff->files);
    writer_free(&diff->skipped);
    writer_free(&diff->proposal);
}
