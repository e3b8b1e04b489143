/* Preloaded into lunette-import: as it ends, it acts as if an archive had taken it over, and creates the file
 * STRAY_FILE. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((destructor)) static void stray(void)
{
    const char *path = getenv("STRAY_FILE");
    if (path && creat(path, 0644) < 0)
        perror("stray");
}
