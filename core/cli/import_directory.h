/* What the commands that bring files into the state folder share. */
#pragma once

#include "cli/command.h"

/* A private folder in the state folder's `images`, which goes when this is freed. */
struct importing {
    char *state;
    char *images;
    char *folder;
    int lock;
};

/* It also clears what an import that was killed has left. */
int importing_begin(struct importing *importing, const struct invocation *invocation, struct error *error);
void importing_end(struct importing *importing);

#define AUTO_IMPORTING AUTO(importing_end) struct importing

/* Runs a program, which says itself why it fails. NULL as its path stands for lunette-import. */
bool importing_run(const char *path, const char *const *argv);
