#include "change/change.h"

#include "base/memory.h"
#include "base/reader.h"

#include <search.h>
#include <string.h>

#define FORMAT 1

bool node_has_content(const struct node *node)
{
    return node->kind == NODE_FILE || node->kind == NODE_LINK;
}

bool node_equal(const struct node *left, const struct node *right)
{
    return left->kind == right->kind && left->mode == right->mode &&
           (!node_has_content(left) || digest_equal(&left->hash, digest_span(&right->hash)));
}

static bool is_plain_path(const char *path)
{
    if (!path || !*path || span_ends_with(span_of(path), "/"))
        return false;
    for (struct span rest = span_of(path); rest.size > 0; reader_skip(&rest, "/")) {
        struct span segment = reader_until(&rest, "/");
        if (segment.size == 0 || span_is(segment, ".") || span_is(segment, ".."))
            return false;
    }
    return true;
}

static bool decode_node(const value_t *stored, const value_t *contents, struct node *node)
{
    const value_t *content = value_at(contents, (size_t)field_int(stored, "content", -1));
    int64_t kind = field_int(stored, "kind", NODE_NONE);
    *node = (struct node){(enum node_kind)kind, (unsigned)field_int(stored, "mode", 0) & 0777,
                          .content = field_bytes(content, "data")};
    return kind >= NODE_NONE && kind < NODE_SPECIAL &&
           (!node_has_content(node) || digest_from(&node->hash, field_bytes(content, "sha256")));
}

int change_decode(struct change *change, struct span bytes, bool reversed, struct error *error)
{
    bool is_sound = document_decode(&change->document, bytes, error) == 0 &&
                    field_int(&change->document.root, "format", 0) == FORMAT;
    const value_t *entries = field(&change->document.root, "entries"),
                  *contents = field(&change->document.root, "contents");
    for (size_t i = 0; is_sound && i < value_count(contents); i++) {
        struct digest hash = crypto_hash(field_bytes(value_at(contents, i), "data"));
        is_sound = digest_equal(&hash, field_bytes(value_at(contents, i), "sha256"));
    }
    change->count = value_count(entries);
    change->entries = memory_new(change->count * sizeof *change->entries);
    for (size_t i = 0; is_sound && i < change->count; i++) {
        const value_t *stored = value_at(entries, i);
        struct change_entry *entry = &change->entries[i];
        entry->path = field_text(stored, "path");
        is_sound = is_plain_path(entry->path) &&
                   decode_node(field(stored, reversed ? "new" : "old"), contents, &entry->old) &&
                   decode_node(field(stored, reversed ? "old" : "new"), contents, &entry->new);
    }
    return is_sound ? 0 : error_set(error, "the change is damaged");
}

struct numbered {
    const struct node *node;
    int64_t number;
};

struct contents {
    void *tree;
    int64_t count;
    struct writer list;
};

static int compare_hashes(const void *left, const void *right)
{
    return memcmp(&((const struct numbered *)left)->node->hash, &((const struct numbered *)right)->node->hash,
                  DIGEST_SIZE);
}

/* Equal contents are stored once, so a folder that is moved costs its size and not twice that. */
static int64_t number_of(struct contents *contents, const struct node *node)
{
    struct numbered *fresh = memory_new(sizeof *fresh);
    *fresh = (struct numbered){node, contents->count};
    struct numbered **found = tsearch(fresh, &contents->tree, compare_hashes);
    if (!found)
        memory_exhausted();
    if (*found != fresh) {
        free(fresh);
        return (*found)->number;
    }
    write_map(&contents->list);
    put_binary(&contents->list, "sha256", digest_span(&node->hash));
    put_binary(&contents->list, "data", node->content);
    write_end(&contents->list);
    return contents->count++;
}

static void put_node(struct writer *writer, const char *key, const struct node *node,
                     struct contents *contents)
{
    if (node->kind == NODE_NONE)
        return;
    put_map(writer, key);
    put_int(writer, "kind", node->kind);
    put_int(writer, "mode", node->mode);
    if (node_has_content(node))
        put_int(writer, "content", number_of(contents, node));
    write_end(writer);
}

void change_encode(const struct change *change, struct writer *writer)
{
    struct contents contents = {0};
    write_array(&contents.list);
    write_map(writer);
    put_int(writer, "format", FORMAT);
    put_array(writer, "entries");
    for (size_t i = 0; i < change->count; i++) {
        write_map(writer);
        put_text(writer, "path", change->entries[i].path);
        put_node(writer, "old", &change->entries[i].old, &contents);
        put_node(writer, "new", &change->entries[i].new, &contents);
        write_end(writer);
    }
    write_end(writer);
    put_encoded(writer, "contents", writer_finish(&contents.list));
    write_end(writer);
    writer_free(&contents.list);
    tdestroy(contents.tree, free);
}

void change_free(struct change *change)
{
    free(change->entries);
    document_free(&change->document);
    *change = (struct change){0};
}
