#include "cli/arguments.h"

#include "base/memory.h"
#include "rpc/json.h"

#include <strings.h>

static struct span key_of(const char *word)
{
    return (struct span){word, strcspn(word, "=")};
}

static bool is_text(const value_t *schema, const char *text)
{
    const value_t *choices = field(schema, "enum");
    for (size_t i = 0; i < value_count(choices); i++) {
        if (value_is_bytes(value_at(choices, i)) &&
            span_equal(value_bytes(value_at(choices, i)), span_of(text)))
            return true;
    }
    return !schema || field_is(schema, "type", "string");
}

static void write_converted(const value_t *schema, const char *text, struct writer *writer)
{
    struct error ignored;
    bool is_true = strcasecmp(text, "true") == 0;
    if (field_is(schema, "type", "boolean") && (is_true || strcasecmp(text, "false") == 0))
        write_bool(writer, is_true);
    else if (is_text(schema, text) || strcmp(text, "null") == 0 ||
             json_to_writer(span_of(text), writer, &ignored) < 0)
        write_text(writer, text);
}

/* Writes the value of the word at `index`, with those of every later word that has the same key. */
static int write_word(const struct invocation *invocation, size_t index, const value_t *schema,
                      struct writer *writer, struct error *error)
{
    struct span key = key_of(invocation->arguments[index]);
    bool collects = field_is(schema, "type", "array") && key.data[key.size + 1] != '[';
    if (collects)
        write_array(writer);
    for (size_t i = index; i < invocation->argument_count; i++) {
        if (!span_equal(key_of(invocation->arguments[i]), key))
            continue;
        if (i > index && !collects)
            return error_set(error, "the argument %.*s is given twice", (int)key.size, key.data);
        write_converted(collects ? field(schema, "items") : schema, invocation->arguments[i] + key.size + 1,
                        writer);
    }
    if (collects)
        write_end(writer);
    return 0;
}

static int read_json(const char *text, struct document *given, struct error *error)
{
    AUTO_WRITER writer = {0};
    if (json_to_writer(span_of(text ? text : "{}"), &writer, error) < 0)
        return error_wrap(error, "--args");
    writer_decode(&writer, given);
    return value_is_map(&given->root) ? 0 : error_set(error, "--args must be a JSON object");
}

int arguments_write(const struct invocation *invocation, size_t first, const value_t *schema,
                    struct writer *writer, struct error *error)
{
    AUTO_DOCUMENT given = {0};
    if (read_json(option(invocation, "args"), &given, error) < 0)
        return -1;
    for (size_t i = first; i < invocation->argument_count; i++) {
        struct span key = key_of(invocation->arguments[i]);
        if (key.size == 0 || key.data[key.size] != '=')
            return error_set(error, "an argument is written KEY=VALUE, unlike %s", key.data);
    }
    write_map(writer);
    put_all_fields(writer, &given.root);
    for (size_t i = first; i < invocation->argument_count; i++) {
        struct span key = key_of(invocation->arguments[i]);
        size_t earliest = first;
        while (!span_equal(key_of(invocation->arguments[earliest]), key))
            earliest++;
        if (earliest < i)
            continue;
        AUTO_FREE char *name = string_format("%.*s", (int)key.size, key.data);
        if (field(&given.root, name))
            return error_set(error, "the argument %s is given in --args as well", name);
        write_text(writer, name);
        if (write_word(invocation, i, field(field(schema, "properties"), name), writer, error) < 0)
            return -1;
    }
    write_end(writer);
    return 0;
}

const value_t *arguments_schema(const value_t *capabilities, const char *name)
{
    for (size_t i = 0; i < value_count(capabilities); i++) {
        if (field_is(value_at(capabilities, i), "name", name))
            return field(value_at(capabilities, i), "input_schema");
    }
    return NULL;
}
