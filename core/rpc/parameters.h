/* Checking the named parameters of a request against a table. */
#pragma once

#include "rpc/value.h"

#define MOST_ARGUMENT_DEPTH 16

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_BYTES,
    PARAMETER_ARGUMENTS,
    PARAMETER_LIST,
    PARAMETER_SECONDS,
    PARAMETER_COUNT,
    PARAMETER_FLAG
};

struct parameter {
    const char *name;
    enum parameter_type type;
    bool required;
    /* For text, in bytes. */
    size_t longest;
};

#define MOST_PARAMETERS 24

/* Some languages cannot tell an empty map from an empty array. */
bool parameters_are_map(const value_t *value);
/* The table ends with a zeroed row. */
int parameters_check(const char *method, const struct parameter *table, const value_t *map,
                     struct error *error);
