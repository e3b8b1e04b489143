#include "base/sealed_file.h"

#include "base/file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK)

int sealed_file_create(const char *name, struct span content, struct error *error)
{
    AUTO_CLOSE int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || file_write_all(file, content) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        fcntl(file, F_ADD_SEALS, SEALS) < 0)
        return error_errno(error, "prepare %s", name);
    return fd_take(&file);
}

int sealed_file_map(int fd, size_t limit, struct mapping *mapping, struct error *error)
{
    struct stat status;
    /* The seals come first, since only they make the size final. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS)
        return error_set(error, "it is not a sealed file");
    if (fstat(fd, &status) < 0)
        return error_errno(error, "measure it");
    size_t size = (size_t)status.st_size;
    if (size > limit)
        return error_set(error, "it is larger than %zu bytes", limit);
    const char *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (data == MAP_FAILED)
        return error_errno(error, "map it");
    mapping->bytes = (struct span){data, size};
    return 0;
}

void mapping_free(struct mapping *mapping)
{
    if (mapping->bytes.size > 0)
        munmap((void *)mapping->bytes.data, mapping->bytes.size);
    *mapping = (struct mapping){0};
}
