/* lunette microvm prepare */
#include "base/file.h"
#include "base/memory.h"
#include "cli/admin.h"
#include "cli/command_table.h"
#include "cli/import_directory.h"
#include "monitor/spawn.h"
#include "monitor/state.h"
#include "rpc/json.h"

#include <stdio.h>
#include <sys/stat.h>

/* apt checks what it fetches against the distribution's signed lists. */
static const char download[] =
    "cd \"$1\" && apt-get -qq -o APT::Sandbox::User=\"$(id -un)\" download $(apt-cache depends "
    "linux-image-cloud-amd64 | "
    "sed -n 's/.*Depends: \\(linux-[a-z]*-[0-9]\\)/\\1/p' | head -n 1) >&2 && mv ./*.deb kernel.deb";

static int put_in_place(const struct import_directory *import, const char *guest, struct error *error)
{
    AUTO_FREE char *place = string_format("%s/" STATE_MICROVM, import->state);
    if (chmod(guest, 0755) < 0 ||
        (renameat2(AT_FDCWD, guest, AT_FDCWD, place, RENAME_EXCHANGE) < 0 && rename(guest, place) < 0))
        return error_errno(error, "create %s", place);
    return 0;
}

static enum exit_status prepare(const struct invocation *invocation)
{
    AUTO_IMPORT_DIRECTORY import;
    AUTO_WRITER note = {0};
    struct error error;
    if (import_directory_begin(&import, invocation, &error) < 0)
        return command_failed(&error);
    AUTO_FREE char *fetched = string_format("%s/kernel.deb", import.folder);
    AUTO_FREE char *guest = string_format("%s/guest", import.folder);
    AUTO_FREE char *init = spawn_path_of("guest");
    const char *package = option(invocation, "deb");
    if (!package &&
        !import_directory_run("/bin/sh", (const char *[]){"sh", "-c", download, "sh", import.folder, NULL}))
        return command_failed(&(struct error){
            "Debian's linux-image-cloud-amd64 could not be fetched; run apt-get update, or give --deb"});
    if (folder_make(AT_FDCWD, guest, 0755, &error) < 0)
        return command_failed(&error);
    if (!import_directory_run(NULL, (const char *[]){"lunette-import", "kernel", guest,
                                                     package ? package : fetched, init, NULL}))
        return EXIT_FAILED;
    write_map(&note);
    if (admin_record(invocation, "microvm_prepare", &note, &error) < 0 ||
        put_in_place(&import, guest, &error) < 0)
        return command_failed(&error);
    puts(invocation->json ? "{\"prepared\":true}" : "prepared; `lunette doctor` tries it out");
    return EXIT_DONE;
}

const struct command command_microvm_prepare = {
    "microvm prepare",
    "",
    "Make the microVMs' kernel and initramfs from Debian's cloud kernel; it installs nothing",
    0,
    0,
    prepare,
    {{"deb", "FILE", "use this kernel package, and fetch none"}}};
