/* A call's arguments on the command line: --args JSON, and KEY=VALUE words. */
#pragma once

#include "cli/command.h"

/* Writes one map from --args and the invocation's arguments from `first` on. A VALUE is converted by the type
 * that the capability's JSON Schema, `schema`, gives its KEY. One that does not fit stays text, for the
 * policy to refuse in its own words. Repeating the KEY of an array adds to the array. */
int arguments_write(const struct invocation *invocation, size_t first, const value_t *schema,
                    struct writer *writer, struct error *error);

/* Finds a capability's schema in a list of capabilities. */
const value_t *arguments_schema(const value_t *capabilities, const char *name);
