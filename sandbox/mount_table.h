/* Reading this process's table of mounts. */
#pragma once

#include "base/buffer.h"

struct mount_entry {
    /* Its major and minor number. */
    const char *device;
    /* The folder of the filesystem that the mount shows. */
    const char *root;
    const char *point;
    /* Of the mount, such as ro; `options` are those of the filesystem. */
    const char *flags;
    const char *type;
    const char *options;
};

struct mount_table {
    struct buffer text;
    char *rest;
};

/* Reading it is slow. After this call, mount_table_read gives the table as it is now. */
int mount_table_remember(struct error *error);
/* Reads an open mountinfo file, which may be that of another namespace. */
int mount_table_read_from(struct mount_table *table, int file, struct error *error);
int mount_table_read(struct mount_table *table, struct error *error);
/* The entry's strings last as long as the table. */
bool mount_table_next(struct mount_table *table, struct mount_entry *entry);
void mount_table_free(struct mount_table *table);

#define AUTO_MOUNT_TABLE AUTO(mount_table_free) struct mount_table
