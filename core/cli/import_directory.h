/* What the commands that bring files into the state folder share. */
#pragma once

#include "cli/command.h"

/* A private folder in the state folder's `images`, which goes when this is freed. */
struct import_directory {
    char *state;
    char *images;
    char *folder;
    int lock;
};

/* It also clears what an import that was killed has left. */
int import_directory_begin(struct import_directory *import, const struct invocation *invocation,
                           struct error *error);
void import_directory_end(struct import_directory *import);

#define AUTO_IMPORT_DIRECTORY AUTO(import_directory_end) struct import_directory

/* Runs a program, which says itself why it fails. NULL as its path stands for lunette-import. */
bool import_directory_run(const char *path, const char *const *argv);
