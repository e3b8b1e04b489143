/* Reading this process's table of mounts. */
#pragma once

#include "base/buffer.h"

struct mount_entry {
    /* The folder of the filesystem that the mount shows. */
    const char *root;
    const char *point;
    const char *type;
    const char *options;
};

struct mount_table {
    struct buffer text;
    char *rest;
};

/* Reading it is slow. After this call it is not read again, here or in a child, so whoever makes the call
 * must watch for changes. */
void mount_table_remember(void);
int mount_table_read(struct mount_table *table, struct error *error);
/* The entry's strings last as long as the table. */
bool mount_table_next(struct mount_table *table, struct mount_entry *entry);
void mount_table_free(struct mount_table *table);

#define AUTO_MOUNT_TABLE AUTO(mount_table_free) struct mount_table
