/* Writing msgpack. Containers count their own members, so a field can be left out without a tally.
 * write_* adds a value; put_* adds a key and its value to the open map. A zeroed writer is ready. */
#pragma once

#include "rpc/scan.h"
#include "rpc/value.h"

struct writer {
    struct buffer bytes;
    size_t depth;
    struct {
        size_t offset;
        uint32_t values;
        bool is_map;
    } open[SCAN_MAX_DEPTH];
};

void writer_free(struct writer *writer);
/* Closes what is still open and returns the bytes. */
struct span writer_finish(struct writer *writer);
/* Finishes, and decodes what was written. */
void writer_decode(struct writer *writer, struct document *document);

#define AUTO_WRITER AUTO(writer_free) struct writer

void write_map(struct writer *writer);
void write_array(struct writer *writer);
void write_end(struct writer *writer);

void write_nil(struct writer *writer);
void write_bool(struct writer *writer, bool truth);
void write_int(struct writer *writer, int64_t number);
void write_number(struct writer *writer, double number);
/* A str where the bytes are valid UTF-8, otherwise a bin. */
void write_string(struct writer *writer, struct span bytes);
void write_text(struct writer *writer, const char *text);
void write_binary(struct writer *writer, struct span bytes);
void write_value(struct writer *writer, const value_t *value);
/* One spelling for equal values: sorted keys, whole floats as integers, no nil fields. */
void write_canonical(struct writer *writer, const value_t *value);
/* One value that is already encoded; no bytes give nil. */
void write_encoded(struct writer *writer, struct span encoded);

void put_map(struct writer *writer, const char *key);
void put_array(struct writer *writer, const char *key);
void put_bool(struct writer *writer, const char *key, bool truth);
void put_int(struct writer *writer, const char *key, int64_t number);
void put_string(struct writer *writer, const char *key, struct span bytes);
void put_binary(struct writer *writer, const char *key, struct span bytes);
void put_encoded(struct writer *writer, const char *key, struct span encoded);
/* These leave the field out when it is NULL. */
void put_text(struct writer *writer, const char *key, const char *text);
void put_value(struct writer *writer, const char *key, const value_t *value);
/* Copies the named fields of `map`; the list ends with NULL. */
void put_fields(struct writer *writer, const value_t *map, ...) __attribute__((sentinel));
void put_all_fields(struct writer *writer, const value_t *map);
/* The same for a map that a writer has encoded, without decoding it. No bytes are an empty map. */
void put_all_encoded(struct writer *writer, struct span map);
