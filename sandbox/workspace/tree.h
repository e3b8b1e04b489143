/* Looking at one path of a workspace without following a link. */
#pragma once

#include "change/change.h"

#include <sys/stat.h>

/* Fills all but the content. A `folder` of -1 has nothing in it. `status` may be NULL. */
int tree_describe(int folder, const char *name, struct node *node, struct stat *status, struct error *error);
/* Reads a file's content or a link's target, and fails unless it is still what was described. */
int tree_read(int folder, const char *name, const struct node *node, size_t limit, struct buffer *content,
              struct error *error);
/* Opens the folder that holds `path`, and points `name` at the last segment. Fails, with errno set, at any
 * link or other filesystem on the way. */
int tree_open_parent(int root, const char *path, const char **name);
/* Tells whether errno, from that, means only that there is no such folder. */
bool tree_parent_is_missing(void);
