/* lunette image import, list, verify and remove */
#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/utf8.h"
#include "cli/admin.h"
#include "cli/command_table.h"
#include "cli/commands/image_digest.h"
#include "cli/display.h"
#include "cli/import_directory.h"
#include "crypto/crypto.h"
#include "monitor/state.h"
#include "rpc/json.h"

#include <stdio.h>

#define PREFIX "sha256:"
#define MAX_NAME_SIZE 128

static enum exit_status report(const struct invocation *invocation, const char *digest, const char *text)
{
    AUTO_WRITER result = {0};
    write_map(&result);
    put_text(&result, "digest", digest);
    invocation->json ? json_print_writer(&result) : (void)puts(text);
    return EXIT_DONE;
}

static int record(const struct invocation *invocation, const char *act, const char *digest, const char *name,
                  struct error *error)
{
    AUTO_WRITER note = {0};
    write_map(&note);
    put_text(&note, "image", digest);
    put_text(&note, "name", name);
    return admin_record(invocation, act, &note, error);
}

/* An image that is there already stays, since jobs may be running on it. */
static int keep(const struct invocation *invocation, const struct import_directory *import, const char *hex,
                struct error *error)
{
    AUTO_FREE char *place = string_format("%s/%s", import->images, hex);
    AUTO_FREE char *label = string_format("%s/name", place);
    if (rename(import->folder, place) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        return error_errno(error, "create %s", place);
    return option(invocation, "name")
               ? file_replace(AT_FDCWD, label, 0644, span_of(option(invocation, "name")), error)
               : 0;
}

static enum exit_status import(const struct invocation *invocation)
{
    const char *name = option(invocation, "name");
    AUTO_IMPORT_DIRECTORY import = {.lock = -1};
    struct digest hash;
    struct error error;
    if (name && (strlen(name) > MAX_NAME_SIZE || !utf8_valid(span_of(name))))
        return command_misused(invocation->command, &(struct error){"--name takes up to 128 bytes of UTF-8"});
    if (import_directory_begin(&import, invocation, &error) < 0)
        return command_failed(&error);
    AUTO_FREE char *source = realpath(invocation->arguments[0], NULL);
    AUTO_FREE char *state = realpath(import.state, NULL);
    if (source && state && path_below(state, source))
        return command_failed(&(struct error){"the state folder lies in that folder, and no job may see it"});
    if (source && state && path_below(source, state))
        return command_failed(&(struct error){"that lies in the state folder, which no job may see"});
    if (!import_directory_run(NULL,
                              (const char *[]){"lunette-import", "image", import.folder,
                                               invocation->arguments[0], option(invocation, "ref"), NULL}))
        return EXIT_FAILED;
    if (image_digest(import.folder, &hash, &error) < 0)
        return command_failed(&error);
    AUTO_FREE char *digest = string_format(PREFIX "%s", digest_hex(&hash).text);
    if (record(invocation, "image_import", digest, name, &error) < 0 ||
        keep(invocation, &import, digest_hex(&hash).text, &error) < 0)
        return command_failed(&error);
    return report(invocation, digest, digest);
}

/* Returns the folder of the image that the command names. */
static char *find(const struct invocation *invocation, struct digest *digest, struct error *error)
{
    AUTO_FREE char *state = state_choose(option(invocation, "state"), error);
    struct span digits = span_of(invocation->arguments[0]);
    char *folder = state && reader_skip(&digits, PREFIX) && digest_parse(digest, digits)
                       ? string_format("%s/" STATE_IMAGES "/%s", state, digest_hex(digest).text)
                       : NULL;
    if (folder && access(folder, F_OK) == 0)
        return folder;
    free(folder);
    error_format(error, "there is no image with this digest; `lunette image list` shows them");
    return NULL;
}

static enum exit_status verify(const struct invocation *invocation)
{
    struct digest named, found;
    struct error error;
    AUTO_FREE char *folder = find(invocation, &named, &error);
    if (!folder || image_digest(folder, &found, &error) < 0)
        return command_failed(&error);
    if (!digest_equal(&named, digest_span(&found)))
        return command_failed(&(struct error){"the image was altered; remove it, and import it again"});
    return report(invocation, invocation->arguments[0], "ok");
}

/* Returns NULL if the image has none. */
static const char *read_name(const char *folder, struct buffer *name)
{
    AUTO_FREE char *path = string_format("%s/name", folder);
    struct error ignored;
    return file_read(AT_FDCWD, path, MAX_NAME_SIZE, name, &ignored) == 0 ? buffer_text(name) : NULL;
}

static enum exit_status remove_image(const struct invocation *invocation)
{
    AUTO_IMPORT_DIRECTORY import = {.lock = -1};
    AUTO_BUFFER name = {0};
    struct digest named;
    struct error error;
    AUTO_FREE char *folder = find(invocation, &named, &error);
    if (!folder || import_directory_begin(&import, invocation, &error) < 0 ||
        record(invocation, "image_remove", invocation->arguments[0], read_name(folder, &name), &error) < 0 ||
        (rename(folder, import.folder) < 0 && error_errno(&error, "remove %s", folder)))
        return command_failed(&error);
    return report(invocation, invocation->arguments[0], "removed");
}

static enum exit_status list(const struct invocation *invocation)
{
    struct error error;
    AUTO_FREE char *state = state_choose(option(invocation, "state"), &error);
    AUTO_FREE char *images = string_format("%s/" STATE_IMAGES, state ? state : "");
    struct dirent **entries = NULL;
    int count = state ? scandir(images, &entries, NULL, alphasort) : -1;
    AUTO_WRITER all = {0};
    if (!state || (count < 0 && errno != ENOENT && error_errno(&error, "list %s", images)))
        return command_failed(&error);
    write_array(&all);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *folder = string_format("%s/%s", images, entry->d_name);
        AUTO_FREE char *digest = string_format(PREFIX "%s", entry->d_name);
        AUTO_BUFFER name = {0};
        if (!digest_parse(&(struct digest){0}, span_of(entry->d_name)))
            continue;
        write_map(&all);
        put_text(&all, "digest", digest);
        put_text(&all, "name", read_name(folder, &name));
        write_end(&all);
    }
    free(entries);
    AUTO_DOCUMENT found = {0};
    writer_decode(&all, &found);
    for (size_t i = 0; !invocation->json && i < value_count(&found.root); i++) {
        display_field(value_at(&found.root, i), "digest");
        display_fields(value_at(&found.root, i), "name", NULL);
        putchar('\n');
    }
    if (invocation->json)
        json_print(&found.root);
    return EXIT_DONE;
}

const struct command command_image_import = {
    "image import",
    "SOURCE",
    "Add a root filesystem from a folder, a tar file or an OCI layout, and print its digest",
    1,
    1,
    import,
    {{"name", "NAME", "what `image list` calls it"}, {"ref", "NAME", "which of a layout's images"}}};
const struct command command_image_list = {"image list", "", "List the imported images", 0, 0, list};
const struct command command_image_verify = {
    "image verify", "DIGEST", "Check that an image still has its digest", 1, 1, verify};
const struct command command_image_remove = {"image remove", "DIGEST", "Delete an image", 1, 1, remove_image};
