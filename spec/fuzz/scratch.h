/* A folder in memory, for the targets that write files. */
#pragma once

#include "base/removal.h"
#include "confine/landlock.h"
#include "fuzz.h"

#include <fcntl.h>
#include <sys/prctl.h>

static char scratch_path[] = "/dev/shm/lunette-fuzz-XXXXXX";

static void scratch_remove(void)
{
    removal_of_tree(AT_FDCWD, scratch_path, &(struct error){""});
}

/* Call it once. From then on a write that goes astray cannot harm the machine. */
static inline const char *scratch_folder(void)
{
    struct landlock ruleset;
    struct error error;
    REQUIRE(mkdtemp(scratch_path) && getenv("LUNETTE_BUILD") && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            landlock_begin(&ruleset, 1, &error) == 0 &&
            landlock_allow(&ruleset, "/", LANDLOCK_READ, &error) == 0 &&
            landlock_allow(&ruleset, "/dev/shm", LANDLOCK_WRITE, &error) == 0 &&
            landlock_allow(&ruleset, getenv("LUNETTE_BUILD"), LANDLOCK_WRITE, &error) == 0 &&
            landlock_enforce(&ruleset, &error) == 0 && atexit(scratch_remove) == 0);
    return scratch_path;
}
