#include "rpc/parameters.h"

#include "base/utf8.h"

#define LONGEST_WAIT_SECONDS (30.0 * 86400)
#define LARGEST_COUNT 0x1p53

bool parameters_are_map(const value_t *value)
{
    return value_is_map(value) || (value_is_array(value) && value_count(value) == 0);
}

static int check_parameter(const struct parameter *parameter, const value_t *value, struct error *error)
{
    double number = value_number(value, -1);
    struct span text = value_bytes(value);
    switch (parameter->type) {
    case PARAMETER_TEXT:
        if (value_text(value) && text.size <= parameter->longest && utf8_valid(text) && text.size > 0)
            return 0;
        return error_set(error, "%s must be text of 1 to %zu bytes", parameter->name, parameter->longest);
    case PARAMETER_BYTES:
        if (value_is_bytes(value) && text.size <= parameter->longest)
            return 0;
        return error_set(error, "%s must be at most %zu bytes", parameter->name, parameter->longest);
    case PARAMETER_ARGUMENTS:
        if (parameters_are_map(value) && value_depth(value) <= MOST_ARGUMENT_DEPTH)
            return 0;
        return error_set(error, "%s must be a map, at most %d levels deep", parameter->name,
                         MOST_ARGUMENT_DEPTH);
    case PARAMETER_LIST:
        return value_is_array(value) || (value_is_map(value) && value_count(value) == 0)
                   ? 0
                   : error_set(error, "%s must be an array", parameter->name);
    case PARAMETER_SECONDS:
        if (number >= 0 && number <= LONGEST_WAIT_SECONDS)
            return 0;
        return error_set(error, "%s must be a number of seconds, from 0 to 30 days", parameter->name);
    case PARAMETER_COUNT:
        if (number >= 0 && number <= LARGEST_COUNT && number == (double)(int64_t)number)
            return 0;
        return error_set(error, "%s must be a whole number, 0 or more", parameter->name);
    case PARAMETER_FLAG:
        break;
    }
    return value->type == MSGPACK_OBJECT_BOOLEAN
               ? 0
               : error_set(error, "%s must be true or false", parameter->name);
}

static int refuse_unknown(const char *method, const struct parameter *table, struct span key,
                          struct error *error)
{
    AUTO_BUFFER known = {0};
    for (const struct parameter *parameter = table; parameter->name; parameter++) {
        if (span_equal(key, span_of(parameter->name)))
            return 0;
        buffer_format(&known, "%s%s", known.size ? ", " : "", parameter->name);
    }
    return error_set(error, "there is no parameter %.64s; %s takes %s", key.data, method,
                     known.size ? buffer_text(&known) : "none");
}

int parameters_check(const char *method, const struct parameter *table, const value_t *map,
                     struct error *error)
{
    if (value_check(map, error) < 0)
        return -1;
    for (size_t i = 0; i < value_count(map); i++) {
        if (refuse_unknown(method, table, value_bytes(value_key_at(map, i)), error) < 0)
            return -1;
    }
    for (const struct parameter *parameter = table; parameter->name; parameter++) {
        const value_t *value = field(map, parameter->name);
        if (!value && parameter->required)
            return error_set(error, "%s needs %s", method, parameter->name);
        if (value && check_parameter(parameter, value, error) < 0)
            return -1;
    }
    return 0;
}
