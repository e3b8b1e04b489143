/* The entries of an image's layer. libarchive reads the format, so a line stands for each: a letter for its
 * kind, its path, and a link's target. */
#include "fuzz.h"
#include "scratch.h"

#include "base/file.h"
/* For its totals, which would soon refuse every input. */
#include "import/unpack.c" // NOLINT(bugprone-suspicious-include)

#include <sys/mman.h>

#define MOST_LINES 16

static void write_line(struct archive *writer, struct span line)
{
    struct span kind = reader_take(&line, 1);
    AUTO_FREE char *path = span_copy(reader_item(&line, " "));
    AUTO_FREE char *target = span_copy(line);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, 04777 | (span_is(kind, "d")   ? AE_IFDIR
                                           : span_is(kind, "l") ? AE_IFLNK
                                           : span_is(kind, "c") ? AE_IFCHR
                                                                : AE_IFREG));
    archive_entry_set_size(entry, 0);
    archive_entry_set_symlink(entry, span_is(kind, "l") ? target : NULL);
    archive_entry_set_hardlink(entry, span_is(kind, "h") ? target : NULL);
    archive_write_header(writer, entry);
    archive_entry_free(entry);
}

static int pack(struct span input)
{
    int file = memfd_create("layer", MFD_CLOEXEC);
    struct archive *writer = archive_write_new();
    archive_write_set_format_gnutar(writer);
    archive_write_open_fd(writer, file);
    for (int count = 0; count < MOST_LINES && input.size > 0; count++)
        write_line(writer, reader_item(&input, "\n"));
    archive_write_free(writer);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int outer = -1;
    struct error error;
    struct stat neighbour;
    outer = outer < 0 ? open(scratch_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : outer;
    unpacked = searched = (struct tally){0};
    REQUIRE(mkdirat(outer, "root", 0755) == 0 && file_create(outer, "x", 0600, span_of("x"), &error) == 0);
    AUTO_CLOSE int root = openat(outer, "root", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int layer = pack((struct span){(const char *)data, size});
    unpack_file(layer, root, UNPACK_LAYER, &error);
    unpack_file(layer, root, UNPACK_WHITEOUTS, &error);
    REQUIRE(fstatat(outer, "x", &neighbour, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(neighbour.st_mode) &&
            neighbour.st_size == 1 && neighbour.st_nlink == 1);
    REQUIRE(removal_of_tree(outer, "root", &error) == 0 && unlinkat(outer, "x", 0) == 0);
    AUTO_LISTING *left = folder_list(outer);
    REQUIRE(left && !folder_next(left));
    return 0;
}
