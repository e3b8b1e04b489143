#include "rpc/scan.h"

enum counts { COUNTS_BYTES, COUNTS_ITEMS, COUNTS_PAIRS };

/* What follows a type byte: a count of `count_size` bytes (or `count`, when that is 0), then `extra` bytes.
 */
struct shape {
    enum counts counts;
    unsigned count_size;
    unsigned count;
    unsigned extra;
};

static struct shape shape_of(unsigned type)
{
    if (type >= 0x80 && type <= 0x9f)
        return (struct shape){type < 0x90 ? COUNTS_PAIRS : COUNTS_ITEMS, .count = type & 15};
    if (type >= 0xa0 && type <= 0xbf) /* fixstr */
        return (struct shape){.count = type & 31};
    if (type >= 0xc4 && type <= 0xc6) /* bin */
        return (struct shape){.count_size = 1U << (type - 0xc4)};
    if (type >= 0xc7 && type <= 0xc9) /* ext */
        return (struct shape){.count_size = 1U << (type - 0xc7), .extra = 1};
    if (type >= 0xca && type <= 0xd3) /* floats and integers */
        return (struct shape){.count = 1U << (type & 3)};
    if (type >= 0xd4 && type <= 0xd8) /* fixext */
        return (struct shape){.count = 1U << (type - 0xd4), .extra = 1};
    if (type >= 0xd9 && type <= 0xdb) /* str */
        return (struct shape){.count_size = 1U << (type - 0xd9)};
    if (type >= 0xdc && type <= 0xdf)
        return (struct shape){type < 0xde ? COUNTS_ITEMS : COUNTS_PAIRS, .count_size = 2U << (type & 1)};
    return (struct shape){0};
}

static uint64_t big_endian(struct span bytes)
{
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

/* Counts one finished value against its containers, and tells whether the outermost is finished. */
static bool finish_value(struct scan *scan)
{
    while (scan->depth > 0 && --scan->remaining[scan->depth - 1] == 0)
        scan->depth--;
    return scan->depth == 0;
}

#define REFUSE(...) (error_format(error, __VA_ARGS__), SCAN_REFUSED)

enum scan_result scan_continue(struct scan *scan, struct span input, struct scan_limits limits,
                               struct error *error)
{
    while (scan->offset < input.size) {
        unsigned type = (unsigned char)input.data[scan->offset];
        if (type == 0xc1)
            return REFUSE("the message is not valid msgpack");
        struct shape shape = shape_of(type);
        struct span count_bytes = span_slice(input, scan->offset + 1, shape.count_size);
        if (count_bytes.size < shape.count_size)
            return SCAN_NEEDS_MORE;
        uint64_t count = shape.count_size ? big_endian(count_bytes) : shape.count;
        uint64_t children = shape.counts == COUNTS_BYTES   ? 0
                            : shape.counts == COUNTS_PAIRS ? 2 * count
                                                           : count;
        uint64_t end = scan->offset + 1 + shape.count_size + shape.extra;
        end += shape.counts == COUNTS_BYTES ? count : 0;

        if (end > limits.bytes)
            return REFUSE("the message is larger than %zu bytes", limits.bytes);
        if (scan->announced + children > limits.values)
            return REFUSE("the message holds more than %zu values", limits.values);
        if (shape.counts != COUNTS_BYTES && scan->depth == SCAN_MAX_DEPTH)
            return REFUSE("the message is nested more than %d levels deep", SCAN_MAX_DEPTH);
        if (end > input.size)
            return SCAN_NEEDS_MORE;

        scan->offset = end;
        scan->announced += children;
        if (children > 0)
            scan->remaining[scan->depth++] = children;
        else if (finish_value(scan))
            return SCAN_COMPLETE;
    }
    return SCAN_NEEDS_MORE;
}
