#pragma once

#include "cli/command_table.h"

/* These write into the current folder. */
void describe_in_pages(void);
void describe_to_shells(void);
void describe_save(const char *path, const struct buffer *text);

/* The command's own options, then those of all commands, then NULL. */
const struct option_spec *describe_option(const struct command *command, size_t index);
