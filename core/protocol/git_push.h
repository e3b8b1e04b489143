/* The commands with which a git push starts, and the report that turns them down. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define GIT_MAX_COMMANDS_SIZE ((size_t)256 * 1024)

struct git_command {
    struct span ref;
    bool deletes;
};

/* A zeroed push is empty. */
struct git_push {
    size_t count;
    struct git_command *commands;
    bool uses_side_band;
    bool has_options;
};

/* `body` is the start of a git-receive-pack request, and the commands point into it. Returns 1 once it holds
 * all of them, and 0 until then. A signed push is refused. */
int git_push_read(struct git_push *push, struct span body, struct error *error);
void git_push_free(struct git_push *push);

#define AUTO_PUSH AUTO(git_push_free) struct git_push

/* Writes the response that rejects every command, each for the reason that `reason_for` gives. */
void git_push_reject(const struct git_push *push,
                     const char *(*reason_for)(const void *context, const struct git_command *command),
                     const void *context, struct buffer *out);
