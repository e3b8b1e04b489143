#include "rpc/writer.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <stdarg.h>

static int append(void *buffer, const char *data, size_t size)
{
    buffer_append(buffer, data, size);
    return 0;
}

/* Counts one more value in the open container and returns a packer for it. */
static msgpack_packer next_value(struct writer *writer)
{
    if (writer->depth > 0)
        writer->open[writer->depth - 1].values++;
    return (msgpack_packer){.data = &writer->bytes, .callback = append};
}

static void open_container(struct writer *writer, bool is_map)
{
    if (writer->depth == SCAN_MAX_DEPTH)
        abort(); /* Callers bound the depth of what they copy. */
    next_value(writer);
    writer->open[writer->depth].offset = writer->bytes.size;
    writer->open[writer->depth].values = 0;
    writer->open[writer->depth++].is_map = is_map;
    buffer_append(&writer->bytes, "", 1);
}

void write_map(struct writer *writer)
{
    open_container(writer, true);
}

void write_array(struct writer *writer)
{
    open_container(writer, false);
}

void write_end(struct writer *writer)
{
    writer->depth--;
    size_t offset = writer->open[writer->depth].offset;
    uint32_t values = writer->open[writer->depth].values;
    size_t end = writer->bytes.size;

    /* The header is packed at the end, then moved into the one byte kept for it, widened if need be. */
    msgpack_packer packer = {.data = &writer->bytes, .callback = append};
    if (writer->open[writer->depth].is_map)
        msgpack_pack_map(&packer, values / 2);
    else
        msgpack_pack_array(&packer, values);
    char header[5];
    size_t header_size = writer->bytes.size - end;
    char *bytes = writer->bytes.data;
    memcpy(header, bytes + end, header_size);
    if (header_size > 1)
        memmove(bytes + offset + header_size, bytes + offset + 1, end - offset - 1);
    memcpy(bytes + offset, header, header_size);
    writer->bytes.size--;
}

struct span writer_finish(struct writer *writer)
{
    while (writer->depth > 0)
        write_end(writer);
    return buffer_span(&writer->bytes);
}

void writer_decode(struct writer *writer, struct document *document)
{
    struct error error;
    if (document_decode(document, writer_finish(writer), &error) < 0) {
        log_line("internal error: %s", error.text);
        abort();
    }
}

void writer_free(struct writer *writer)
{
    buffer_free(&writer->bytes);
    writer->depth = 0;
}

void write_nil(struct writer *writer)
{
    msgpack_packer packer = next_value(writer);
    msgpack_pack_nil(&packer);
}

void write_bool(struct writer *writer, bool truth)
{
    msgpack_packer packer = next_value(writer);
    (truth ? msgpack_pack_true : msgpack_pack_false)(&packer);
}

void write_int(struct writer *writer, int64_t number)
{
    msgpack_packer packer = next_value(writer);
    msgpack_pack_int64(&packer, number);
}

void write_number(struct writer *writer, double number)
{
    msgpack_packer packer = next_value(writer);
    msgpack_pack_double(&packer, number);
}

void write_binary(struct writer *writer, struct span bytes)
{
    msgpack_packer packer = next_value(writer);
    msgpack_pack_bin(&packer, bytes.size);
    buffer_add(&writer->bytes, bytes);
}

void write_string(struct writer *writer, struct span bytes)
{
    msgpack_packer packer = next_value(writer);
    (utf8_valid(bytes) ? msgpack_pack_str : msgpack_pack_bin)(&packer, bytes.size);
    buffer_add(&writer->bytes, bytes);
}

void write_text(struct writer *writer, const char *text)
{
    write_string(writer, span_of(text));
}

void write_value(struct writer *writer, const value_t *value)
{
    msgpack_packer packer = next_value(writer);
    msgpack_pack_object(&packer, value ? *value : (value_t){.type = MSGPACK_OBJECT_NIL});
}

static void write_canonical_map(struct writer *writer, const value_t *map)
{
    AUTO_FREE size_t *order = value_key_order(map);
    write_map(writer);
    for (size_t i = 0; i < value_count(map); i++) {
        if (value_at(map, order[i])->type == MSGPACK_OBJECT_NIL)
            continue;
        write_canonical(writer, value_key_at(map, order[i]));
        write_canonical(writer, value_at(map, order[i]));
    }
    write_end(writer);
}

void write_canonical(struct writer *writer, const value_t *value)
{
    if (value_is_map(value)) {
        write_canonical_map(writer, value);
    } else if (value_is_array(value)) {
        write_array(writer);
        for (size_t i = 0; i < value_count(value); i++)
            write_canonical(writer, value_at(value, i));
        write_end(writer);
    } else if (value_is_bytes(value)) {
        write_string(writer, value_bytes(value));
    } else if (value_is_number(value) && !value_is_integer(value)) {
        double number = value_number(value, 0);
        if (number > -0x1p53 && number < 0x1p53 && number == (double)(int64_t)number)
            write_int(writer, (int64_t)number);
        else
            write_number(writer, number);
    } else {
        write_value(writer, value);
    }
}

void write_encoded(struct writer *writer, struct span encoded)
{
    if (encoded.size == 0) {
        write_nil(writer);
        return;
    }
    next_value(writer);
    buffer_add(&writer->bytes, encoded);
}

void put_map(struct writer *writer, const char *key)
{
    write_text(writer, key);
    write_map(writer);
}

void put_array(struct writer *writer, const char *key)
{
    write_text(writer, key);
    write_array(writer);
}

void put_bool(struct writer *writer, const char *key, bool truth)
{
    write_text(writer, key);
    write_bool(writer, truth);
}

void put_int(struct writer *writer, const char *key, int64_t number)
{
    write_text(writer, key);
    write_int(writer, number);
}

void put_string(struct writer *writer, const char *key, struct span bytes)
{
    write_text(writer, key);
    write_string(writer, bytes);
}

void put_binary(struct writer *writer, const char *key, struct span bytes)
{
    write_text(writer, key);
    write_binary(writer, bytes);
}

void put_encoded(struct writer *writer, const char *key, struct span encoded)
{
    write_text(writer, key);
    write_encoded(writer, encoded);
}

void put_text(struct writer *writer, const char *key, const char *text)
{
    if (text)
        put_string(writer, key, span_of(text));
}

void put_value(struct writer *writer, const char *key, const value_t *value)
{
    if (!value)
        return;
    write_text(writer, key);
    write_value(writer, value);
}

void put_fields(struct writer *writer, const value_t *map, ...)
{
    va_list keys;
    va_start(keys, map);
    for (const char *key; (key = va_arg(keys, const char *));)
        put_value(writer, key, field(map, key));
    va_end(keys);
}

void put_all_fields(struct writer *writer, const value_t *map)
{
    for (size_t i = 0; value_is_map(map) && i < value_count(map); i++) {
        write_value(writer, value_key_at(map, i));
        write_value(writer, value_at(map, i));
    }
}

void put_all_encoded(struct writer *writer, struct span map)
{
    enum { MAP_16 = 0xde, MAP_32 = 0xdf, FIXMAP_COUNT = 0x0f };
    if (map.size == 0)
        return;
    unsigned type = (unsigned char)map.data[0];
    size_t header_size = type == MAP_32 ? 5 : type == MAP_16 ? 3 : 1;
    uint32_t pairs = header_size == 1 ? type & FIXMAP_COUNT : 0;
    for (size_t i = 1; i < header_size; i++)
        pairs = pairs << 8 | (unsigned char)map.data[i];
    writer->open[writer->depth - 1].values += 2 * pairs;
    buffer_add(&writer->bytes, span_slice(map, header_size, SIZE_MAX));
}
