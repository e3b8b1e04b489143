#include "patch/patch.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/utf8.h"

#include <ctype.h>
#include <git2.h>
#include <string.h>
#include <zlib.h>

/* The time that a comparison of lines can take grows faster than the size. */
#define MAX_COMPARED_SIZE (2 * MIB)
/* It grows with the lines that differ, too. This is for all the files of one diff. */
#define MOST_COMPARED_LINES 100000
#define CONTEXT_LINES 3
#define BYTES_PER_BINARY_LINE 52

void patch_start(void)
{
    if (git_libgit2_init() >= 0)
        return;
    log_line("libgit2 does not start");
    exit(1);
}

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte >= 0x7f || byte == '"' || byte == '\\';
}

static void add_name(struct buffer *out, const char *before, const char *prefix, const char *path,
                     const char *after)
{
    bool is_quoted = false;
    for (const char *at = path; *at; at++)
        is_quoted |= needs_escape((unsigned char)*at) || *at == ' ';
    buffer_format(out, "%s%s%s", before, is_quoted ? "\"" : "", prefix);
    for (const char *at = path; *at; at++)
        buffer_format(out, needs_escape((unsigned char)*at) ? "\\%03o" : "%c", (unsigned char)*at);
    buffer_format(out, "%s%s", is_quoted ? "\"" : "", after);
}

static unsigned git_mode(const struct node *node)
{
    return node->kind == NODE_LINK ? 0120000 : node->mode & 0100 ? 0100755 : 0100644;
}

static bool is_text(struct span content)
{
    size_t controls = 0;
    if (content.size == 0 || !memchr(content.data, '\0', content.size))
        return true;
    for (size_t i = 0; i < content.size; i++)
        controls += (unsigned char)content.data[i] < ' ' && !isspace((unsigned char)content.data[i]);
    return controls * 20 < content.size;
}

/* Git's own test is one NUL, with which a job could hide an edit of a script. */
bool patch_is_binary(struct span old, struct span new)
{
    return old.size > 0 ? !is_text(old) && (new.size == 0 || !is_text(new)) : !is_text(new);
}

static void add_object_id(const struct patch_side *side, struct buffer *out)
{
    git_oid id = {0};
    if (side->path)
        git_odb_hash(&id, side->node.content.data, side->node.content.size, GIT_OBJECT_BLOB);
    buffer_add(out, span_of(git_oid_tostr_s(&id)));
}

static void add_base85(struct span bytes, struct buffer *out)
{
    static const char digits[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    for (size_t at = 0; at < bytes.size; at += 4) {
        uint32_t number = 0;
        char group[5];
        for (size_t i = at; i < at + 4; i++)
            number = number << 8 | (i < bytes.size ? (unsigned char)bytes.data[i] : 0);
        for (size_t i = sizeof group; i-- > 0; number /= 85)
            group[i] = digits[number % 85];
        buffer_append(out, group, sizeof group);
    }
}

static void add_binary(const struct patch_side *old, const struct patch_side *new, struct buffer *out)
{
    AUTO_BUFFER packed = {0};
    struct span content = new->node.content;
    uLongf size = compressBound(content.size);
    if (compress2((Bytef *)buffer_reserve(&packed, size), &size, (const Bytef *)content.data, content.size,
                  1) != Z_OK)
        memory_exhausted();
    packed.size = size;
    buffer_add(out, span_of("index "));
    add_object_id(old, out);
    buffer_add(out, span_of(".."));
    add_object_id(new, out);
    buffer_format(out, "\nGIT binary patch\nliteral %zu\n", content.size);
    for (size_t at = 0; at < packed.size; at += BYTES_PER_BINARY_LINE) {
        struct span line = span_slice(buffer_span(&packed), at, BYTES_PER_BINARY_LINE);
        buffer_format(out, "%c", line.size <= 26 ? 'A' + (int)line.size - 1 : 'a' + (int)line.size - 27);
        add_base85(line, out);
        buffer_add(out, span_of("\n"));
    }
    buffer_add(out, span_of("\n"));
}

static void add_line(char origin, struct span line, struct buffer *out)
{
    buffer_append(out, &origin, 1);
    buffer_add(out, line);
    if (line.size == 0 || line.data[line.size - 1] != '\n')
        buffer_add(out, span_of("\n\\ No newline at end of file\n"));
}

struct comparison {
    struct buffer *out;
    size_t changed_lines;
};

static int on_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *context)
{
    (void)delta;
    struct comparison *comparison = context;
    buffer_format(comparison->out, "@@ -%d,%d +%d,%d @@\n", hunk->old_start, hunk->old_lines, hunk->new_start,
                  hunk->new_lines);
    return 0;
}

static int on_line(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line,
                   void *context)
{
    (void)delta;
    (void)hunk;
    struct comparison *comparison = context;
    comparison->changed_lines += line->origin == '+' || line->origin == '-';
    if (line->origin == ' ' || line->origin == '+' || line->origin == '-')
        add_line(line->origin, (struct span){line->content, line->content_len}, comparison->out);
    return 0;
}

/* With its line feed. */
static struct span first_line(struct span text)
{
    const char *end = text.size > 0 ? memchr(text.data, '\n', text.size) : NULL;
    return span_slice(text, 0, end ? (size_t)(end - text.data) + 1 : text.size);
}

static struct span last_line(struct span text)
{
    const char *before = text.size > 1 ? memrchr(text.data, '\n', text.size - 1) : NULL;
    return span_slice(text, before ? (size_t)(before - text.data) + 1 : 0, SIZE_MAX);
}

/* Returns how many lines there are. `out` may be NULL. */
static size_t add_all_lines(char origin, struct span text, struct buffer *out)
{
    size_t count = 0;
    for (; text.size > 0; count++) {
        struct span line = reader_take(&text, first_line(text).size);
        if (out)
            add_line(origin, line, out);
    }
    return count;
}

/* One hunk from the first line that differs to the last, which takes linear time. */
static void add_single_hunk(struct span old, struct span new, struct buffer *out)
{
    struct span whole = old;
    size_t equal_lines = 0;
    for (; old.size > 0 && span_equal(first_line(old), first_line(new)); equal_lines++)
        reader_take(&new, reader_take(&old, first_line(old).size).size);
    size_t start = whole.size - old.size;
    while (old.size > 0 && span_equal(last_line(old), last_line(new))) {
        new.size -= last_line(new).size;
        old.size -= last_line(old).size;
    }

    size_t from = start, end = start + old.size, to = end, context = 0;
    for (; context < CONTEXT_LINES && from > 0; context++, equal_lines--)
        from -= last_line(span_slice(whole, 0, from)).size;
    for (size_t after = 0; after < CONTEXT_LINES && to < whole.size; after++, context++)
        to += first_line(span_slice(whole, to, SIZE_MAX)).size;
    size_t old_lines = context + add_all_lines('-', old, NULL),
           new_lines = context + add_all_lines('+', new, NULL);
    buffer_format(out, "@@ -%zu,%zu +%zu,%zu @@\n", equal_lines + (old_lines > 0), old_lines,
                  equal_lines + (new_lines > 0), new_lines);
    add_all_lines(' ', span_slice(whole, from, start - from), out);
    add_all_lines('-', old, out);
    add_all_lines('+', new, out);
    add_all_lines(' ', span_slice(whole, end, to - end), out);
}

static void add_hunks(struct span old, struct span new, struct patch_budget *budget, struct buffer *out)
{
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT;
    struct comparison comparison = {out};
    size_t start = out->size;
    if (old.size > 0 && new.size > 0 && old.size + new.size <= MAX_COMPARED_SIZE &&
        budget->changed_lines < MOST_COMPARED_LINES &&git_diff_buffers(old.data, old.size, NULL, new.data,
                                                                       new.size, NULL, &options, NULL, NULL,
                                                                       on_hunk, on_line, &comparison) ==
            0) {
        budget->changed_lines += comparison.changed_lines;
        return;
    }
    out->size = start;
    add_single_hunk(old, new, out);
}

static void add_header(const struct patch_side *old, const struct patch_side *new, bool is_renamed,
                       struct buffer *out)
{
    add_name(out, "diff --git ", "a/", old->path ? old->path : new->path, "");
    add_name(out, " ", "b/", new->path ? new->path : old->path, "\n");
    if (!old->path || !new->path)
        buffer_format(out, "%s file mode %o\n", old->path ? "deleted" : "new",
                      git_mode(old->path ? &old->node : &new->node));
    else if (git_mode(&old->node) != git_mode(&new->node))
        buffer_format(out, "old mode %o\nnew mode %o\n", git_mode(&old->node), git_mode(&new->node));
    if (is_renamed) {
        add_name(out, "similarity index 100%\nrename from ", "", old->path, "\n");
        add_name(out, "rename to ", "", new->path, "\n");
    }
}

void patch_write(const struct patch_side *old, const struct patch_side *new, struct patch_budget *budget,
                 struct buffer *out)
{
    bool has_both = old->path && new->path, is_renamed = has_both &&strcmp(old->path, new->path) != 0;
    bool has_same_content = span_equal(old->node.content, new->node.content);
    if ((!old->path && !new->path) ||
        (has_both && !is_renamed && has_same_content && git_mode(&old->node) == git_mode(&new->node)))
        return;
    add_header(old, new, is_renamed, out);
    if (has_same_content)
        return;
    if (patch_is_binary(old->node.content, new->node.content)) {
        add_binary(old, new, out);
        return;
    }
    add_name(out, "--- ", old->path ? "a/" : "", old->path ? old->path : "/dev/null", "\n");
    add_name(out, "+++ ", new->path ? "b/" : "", new->path ? new->path : "/dev/null", "\n");
    add_hunks(old->node.content, new->node.content, budget, out);
}
