/* Reads archives for `lunette image import` and `lunette microvm prepare`. It is a program of its own, so
 * that the daemon holds no archive code. Both forms fill an empty FOLDER:
 *
 *     lunette-import image FOLDER SOURCE [REFERENCE]
 *     lunette-import kernel FOLDER PACKAGE INIT
 */
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/removal.h"
#include "base/utf8.h"
#include "confine/workers.h"
#include "import/kernel.h"
#include "import/oci.h"
#include "import/unpack.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SCRATCH "scratch"

static int new_folder(int parent, const char *name, struct error *error)
{
    return folder_make(parent, name, 0755, error) < 0
               ? -1
               : openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int import_layout(int layout, const char *reference, int folder, struct error *error)
{
    AUTO_CLOSE int root = new_folder(folder, "root", error);
    AUTO_BUFFER variables = {0};
    if (root < 0 || oci_unpack(layout, reference, root, &variables, error) < 0)
        return -1;
    return file_create(folder, "env", 0644, buffer_span(&variables), error);
}

static int import_image(const char *path, const char *reference, int scratch, int folder, struct error *error)
{
    AUTO_CLOSE int source = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return error_errno(error, "open it");
    if (oci_is_layout(source))
        return import_layout(source, reference, folder, error);
    if ((S_ISDIR(status.st_mode) ? unpack_folder(path, scratch, error)
                                 : unpack_file(source, scratch, UNPACK_ALL, error)) < 0)
        return -1;
    if (oci_is_layout(scratch))
        return import_layout(scratch, reference, folder, error);
    if (reference ||
        (faccessat(scratch, "manifest.json", F_OK, 0) == 0 && faccessat(scratch, "etc", F_OK, 0) < 0))
        return error_set(error, "it is not an OCI layout; `docker save` writes one from version 25 on, and "
                                "`docker export` a plain tree");
    AUTO_LISTING *listing = folder_list(scratch);
    if (!listing || !folder_next(listing))
        return error_set(error, "it holds no files");
    if (renameat(folder, SCRATCH, folder, "root") < 0)
        return error_errno(error, "name the tree");
    return file_create(folder, "env", 0644, span_of(""), error);
}

static int run(char **words, struct error *error)
{
    AUTO_CLOSE int folder = open(words[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int scratch = new_folder(folder, SCRATCH, error);
    if (scratch < 0 || (strcmp(words[1], "image") == 0
                            ? import_image(words[3], words[4], scratch, folder, error)
                            : kernel_prepare(words[3], words[4] ? words[4] : "", scratch, folder, error)) < 0)
        return error_wrap(error, "%s", words[3]);
    return removal_of_tree(folder, SCRATCH, error) < 0 ? -1
           : syncfs(folder) < 0                        ? error_errno(error, "sync the disk")
                                                       : 0;
}

int main(int count, char **words)
{
    struct error error = {"this program is run by `lunette image import` and `lunette microvm prepare`"};
    AUTO_BUFFER shown = {0};
    /* The locale stays "C". In one with UTF-8, libarchive would recompose the accents in names. */
    umask(022);
    if (count >= 4 && confine_importer(words[2], &error) == 0 && run(words, &error) == 0)
        return 0;
    utf8_escape(&shown, span_of(error.text), false);
    log_line("%s", buffer_text(&shown));
    return 1;
}
