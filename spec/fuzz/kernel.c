/* The files of a kernel package. libarchive reads the formats, so a line stands for each: its path, a blank,
 * and its content. */
#include "fuzz.h"
#include "scratch.h"

#include "import/kernel.h"
/* For its totals, which would soon refuse every input. */
#include "import/unpack.c" // NOLINT(bugprone-suspicious-include)

#include <sys/mman.h>

#define MOST_LINES 16
#define MAGIC_OFFSET 0x202

static struct archive *begin_archive(int file, int (*set_format)(struct archive *))
{
    struct archive *writer = archive_write_new();
    REQUIRE(set_format(writer) == ARCHIVE_OK && archive_write_open_fd(writer, file) == ARCHIVE_OK);
    return writer;
}

static void add_file(struct archive *writer, const char *path, struct span content)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    if (archive_write_header(writer, entry) == ARCHIVE_OK)
        archive_write_data(writer, content.data, content.size);
    archive_entry_free(entry);
}

static char *path_of(int file)
{
    return string_format("/proc/self/fd/%d", file);
}

static int pack(struct span input)
{
    AUTO_CLOSE int data = memfd_create("data", MFD_CLOEXEC);
    struct archive *writer = begin_archive(data, archive_write_set_format_gnutar);
    for (int count = 0; count < MOST_LINES && input.size > 0; count++) {
        struct span line = reader_item(&input, "\n");
        AUTO_FREE char *path = span_copy(reader_item(&line, " "));
        AUTO_BUFFER content = {0};
        /* So that a kernel's line need not be long to reach its magic number. */
        if (strstr(path, "vmlinuz"))
            buffer_format(&content, "%*s", MAGIC_OFFSET, "");
        buffer_add(&content, line);
        add_file(writer, path, buffer_span(&content));
    }
    archive_write_free(writer);
    AUTO_FREE char *path = path_of(data);
    AUTO_BUFFER tar = {0};
    REQUIRE(file_read(AT_FDCWD, path, 16 * MIB, &tar, &(struct error){""}) == 0);
    int package = memfd_create("package", MFD_CLOEXEC);
    writer = begin_archive(package, archive_write_set_format_ar_svr4);
    add_file(writer, "data.tar", buffer_span(&tar));
    archive_write_free(writer);
    return package;
}

static int new_folder(int parent, const char *name)
{
    REQUIRE(mkdirat(parent, name, 0755) == 0);
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int outer = -1;
    struct error error;
    outer = outer < 0 ? open(scratch_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : outer;
    unpacked = searched = (struct tally){0};
    AUTO_CLOSE int scratch = new_folder(outer, "scratch");
    AUTO_CLOSE int guest = new_folder(outer, "guest");
    AUTO_CLOSE int package = pack((struct span){(const char *)data, size});
    AUTO_FREE char *path = path_of(package);
    bool is_prepared = kernel_prepare(path, "/dev/null", scratch, guest, &error) == 0;
    REQUIRE(unlinkat(guest, "kernel", 0) == 0 || !is_prepared);
    REQUIRE(unlinkat(guest, "initramfs", 0) == 0 || !is_prepared);
    REQUIRE(unlinkat(outer, "guest", AT_REMOVEDIR) == 0 && removal_of_tree(outer, "scratch", &error) == 0);
    AUTO_LISTING *left = folder_list(outer);
    REQUIRE(left && !folder_next(left));
    return 0;
}
