#include "evidence/merkle.h"

#include <string.h>

static struct digest join(struct digest left, struct digest right)
{
    char node[1 + 2 * DIGEST_SIZE] = {1};
    memcpy(node + 1, left.bytes, DIGEST_SIZE);
    memcpy(node + 1 + DIGEST_SIZE, right.bytes, DIGEST_SIZE);
    return crypto_hash((struct span){node, sizeof node});
}

static size_t left_size(size_t count)
{
    size_t size = 1;
    while (size * 2 < count)
        size *= 2;
    return size;
}

struct digest merkle_root(const struct digest *leaves, size_t count)
{
    size_t left = left_size(count);
    return count == 1 ? leaves[0] : join(merkle_root(leaves, left), merkle_root(leaves + left, count - left));
}

void merkle_write_path(const struct digest *leaves, size_t count, size_t index, struct writer *path)
{
    write_array(path);
    while (count > 1) {
        size_t left = left_size(count), passed = index < left ? 0 : left;
        struct digest beside = passed ? merkle_root(leaves, left) : merkle_root(leaves + left, count - left);
        write_text(path, digest_hex(&beside).text);
        count = passed ? count - left : left;
        leaves += passed;
        index -= passed;
    }
    write_end(path);
}

/* Replaces the leaf in `node` with the root of the subtree at this depth. */
static bool climb(struct digest *node, size_t count, size_t index, const value_t *path, size_t depth)
{
    struct digest beside;
    size_t left = left_size(count);
    bool is_left = index < left;
    if (count == 1)
        return depth == value_count(path);
    if (!digest_parse(&beside, value_bytes(value_at(path, depth))) ||
        !climb(node, is_left ? left : count - left, is_left ? index : index - left, path, depth + 1))
        return false;
    *node = is_left ? join(*node, beside) : join(beside, *node);
    return true;
}

bool merkle_proves(const struct digest *root, size_t count, size_t index, const struct digest *leaf,
                   const value_t *path)
{
    struct digest node = *leaf;
    return index < count && climb(&node, count, index, path, 0) && digest_equal(root, digest_span(&node));
}
