/* Text for people. Whatever an agent or a job wrote is escaped, so that it cannot drive the terminal. */
#pragma once

#include "rpc/value.h"

/* From now on, no long line is cut. */
void display_whole_lines(void);
/* A string as it is, and any other value as JSON, on one line. Nothing for NULL. */
void display_value(const value_t *value);
void display_field(const value_t *map, const char *key);
/* Each that is there, after a blank; the list ends with NULL. */
void display_fields(const value_t *map, ...) __attribute__((sentinel));
/* Starts a line with a label in the first column. */
void display_label(const char *label);
/* Prints a labelled line, unless the value is absent or an empty container. */
void display_row(const char *label, const value_t *value);
/* Prints lines, indented to the second column, up to `most`. */
void display_block(const char *label, struct span text, size_t most);
/* UTC, to the second. */
void display_time(int64_t milliseconds);
