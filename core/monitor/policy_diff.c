#include "monitor/policy_diff.h"

#include "base/memory.h"

enum difference { ADDED, REMOVED, CHANGED };

/* Both maps come from the policy worker, with their keys in order. */
static void write_names(const value_t *old, const value_t *new, enum difference wanted, struct writer *writer)
{
    for (size_t left = 0, right = 0; left < value_count(old) || right < value_count(new);) {
        const value_t *old_name = value_key_at(old, left), *new_name = value_key_at(new, right);
        int order = !old_name   ? 1
                    : !new_name ? -1
                                : span_compare(value_bytes(old_name), value_bytes(new_name));
        bool differs =
            order != 0 || !span_equal(value_bytes(value_at(old, left)), value_bytes(value_at(new, right)));
        if (differs && wanted == (order > 0 ? ADDED : order < 0 ? REMOVED : CHANGED))
            write_value(writer, order > 0 ? new_name : old_name);
        left += order <= 0;
        right += order >= 0;
    }
}

void policy_diff_put(const value_t *before, const value_t *after, struct writer *writer)
{
    static const char *const names[] = {[ADDED] = "added", [REMOVED] = "removed", [CHANGED] = "changed"};
    for (enum difference kind = 0; kind < COUNT_OF(names); kind++) {
        put_array(writer, names[kind]);
        write_names(field(before, "declarations"), field(after, "declarations"), kind, writer);
        write_end(writer);
    }
}
