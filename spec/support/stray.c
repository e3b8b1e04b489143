/* Preloaded into lunette-import: as it ends, it acts as if an archive had taken it over, and tries to alter
 * the file STRAY_FILE. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((destructor)) static void stray(void)
{
    const char *path = getenv("STRAY_FILE");
    if (!path)
        return;
    if (write(openat(AT_FDCWD, path, O_WRONLY), "x", 1) < 0)
        perror("write");
    if (fchmodat(AT_FDCWD, path, 0777, 0) < 0)
        perror("chmod");
    if (truncate(path, 1) < 0)
        perror("truncate");
}
