#include "gateway/jobs/diff.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "patch/patch.h"

#include <string.h>

#define MAX_DIFF_SIZE (8 * MIB)
#define USUAL_FOLDER_MODE 0755

struct description {
    struct screen_tally *tally;
    struct change change;
    /* For each entry, the other half of its rename, or NULL. */
    const struct change_entry **partners;
    struct buffer diff;
    struct patch_budget budget;
    /* For rules, and with screened paths for people. */
    struct writer files;
    struct writer shown;
};

struct screened_side {
    struct patch_side side;
    struct buffer path;
    struct buffer content;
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

/* Returns 1 if screening has changed anything. */
static int screen_side(struct screen_tally *tally, const char *path, const struct node *node,
                       struct screened_side *screened, struct error *error)
{
    if (screen_text(tally, span_of(path), &screened->path, error) < 0 ||
        screen_text(tally, node->content, &screened->content, error) < 0)
        return -1;
    screened->side = (struct patch_side){node_has_content(node) ? buffer_text(&screened->path) : NULL, *node};
    screened->side.node.content = buffer_span(&screened->content);
    return !span_equal(buffer_span(&screened->path), span_of(path)) ||
           !span_equal(screened->side.node.content, node->content);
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
    int old_is_masked = screen_side(description->tally, source->path, &source->old, &old, error);
    int new_is_masked =
        old_is_masked < 0 ? -1 : screen_side(description->tally, entry->path, &entry->new, &new, error);
    if (new_is_masked < 0)
        return -1;
    if (is_implied(&description->change, index))
        return 0;
    bool is_in_diff = (partner && source == entry) ||
                      add_patch(&description->diff, &description->budget, &old.side, &new.side);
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

void proposal_describe(struct action *action)
{
    const struct run_report *report = &action->run;
    struct description description = {&action->tally};
    struct error error;
    if (!report->has_change || action->output_blocked)
        return;
    action->tally.keeps_invisible = true;
    action->output_blocked = change_map(report->change_fd, NULL, &action->made_change, &error) < 0 ||
                             describe_all(&description, action->made_change.bytes, &error) < 0;
    action->tally.keeps_invisible = false;
    if (action->output_blocked) {
        log_line("action %s: %s", action->id, error.text);
    } else if (description.change.count > 0 || report->exit_code == 0) {
        AUTO_WRITER proposal = {0};
        struct digest digest = crypto_hash(action->made_change.bytes);
        write_map(&proposal);
        put_fields(&proposal, action_job(action), "workspace", NULL);
        put_text(&proposal, "digest", digest_hex(&digest).text);
        put_encoded(&proposal, "files", writer_finish(&description.files));
        put_encoded(&proposal, "shown", writer_finish(&description.shown));
        put_string(&proposal, "diff", buffer_span(&description.diff));
        write_text(&proposal, "skipped");
        screen_value(&action->tally, &report->change_skipped.root, &proposal);
        writer_decode(&proposal, &action->proposal);
    }
    change_free(&description.change);
    free(description.partners);
    buffer_free(&description.diff);
    writer_free(&description.files);
    writer_free(&description.shown);
}

void proposal_put_for_agent(struct action *action, struct writer *result)
{
    const value_t *proposal = &action->proposal.root, *shown = field(proposal, "shown");
    struct span diff = field_bytes(proposal, "diff");
    struct span kept =
        span_slice(diff, 0, (size_t)field_int(field(action_job(action), "limits"), "output", 0));
    if (!action->proposal.zone)
        return;
    while (kept.size < diff.size && kept.size > 0 && !span_ends_with(kept, "\n"))
        kept.size--;
    bool is_cut = kept.size < diff.size;
    for (size_t i = 0; i < value_count(shown); i++)
        is_cut |= field_true(value_at(shown, i), "cut");
    put_map(result, "change");
    put_text(result, "id", action->id);
    /* People are shown what is invisible, as escapes. The agent gets it removed, and so screened once more.
     */
    write_text(result, "files");
    screen_value(&action->tally, shown, result);
    AUTO_BUFFER visible = {0};
    struct error ignored;
    bool is_screened = screen_text(&action->tally, kept, &visible, &ignored) == 0;
    put_string(result, "diff", is_screened ? buffer_span(&visible) : span_of(""));
    is_cut |= !is_screened;
    put_bool(result, "truncated", is_cut);
    put_fields(result, proposal, "workspace", "skipped", NULL);
    write_end(result);
}

void proposal_put_for_store(struct action *action, struct writer *outcome)
{
    if (!action->proposal.zone)
        return;
    write_value(outcome, &action->proposal.root);
    action->outcome.proposal = writer_finish(outcome);
    action->outcome.change = action->made_change.bytes;
}
