/* One spelling for each path and URL, so that what a rule judged is what a job gets.
 * Nothing here allocates: the policy worker may abandon a call at any moment.
 * Each function returns NULL, or the end of a sentence that starts with "it". */
#pragma once

#include "base/buffer.h"

#define NORMAL_MAX_SIZE 8192

struct normal {
    size_t size;
    char text[NORMAL_MAX_SIZE + 2];
};

/* A relative path without empty and "." segments; "." for the folder itself. ".." is refused. */
const char *normal_path(struct span path, struct normal *out);

/* An http or https URL: scheme and host in lower case, no default port, dot segment or fragment, and
 * percent escapes only where they are needed. */
const char *normal_url(struct span url, struct normal *out);
