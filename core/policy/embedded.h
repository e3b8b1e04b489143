/* The Lua files that the build puts into the policy worker, which can open none. */
#pragma once

#include "base/buffer.h"

struct embedded_file {
    /* Relative to the source tree, such as "lua/lunette/main.lua". NULL ends the list. */
    const char *path;
    struct span content;
};

extern const struct embedded_file embedded_files[];
