#include "root.h"

#include "base/file.h"
#include "base/memory.h"
#include "identity.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define STAGING_FLAGS (MS_NOSUID | MS_NODEV)
#define EMPTY_FOLDER "empty"
#define EMPTY_FILE "empty-file"

/* Programs, libraries, and the parts of /etc that they need and that say nothing about the host. */
static const char *const shared_paths[] = {"/usr",
                                           "/bin",
                                           "/sbin",
                                           "/lib",
                                           "/lib32",
                                           "/lib64",
                                           "/libx32",
                                           "/etc/alternatives",
                                           "/etc/ld.so.cache",
                                           "/etc/ssl/certs",
                                           "/etc/ssl/openssl.cnf",
                                           "/etc/java*",
                                           "/etc/python3*",
                                           "/etc/maven",
                                           "/etc/fonts",
                                           "/etc/protocols",
                                           "/etc/services",
                                           "/etc/mime.types",
                                           "/etc/os-release"};

/* Parts of /usr where people keep things other than programs. */
static const char *const private_paths[] = {"/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var"};

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

static const char *const folders[] = {EMPTY_FOLDER,    ROOT "/etc", ROOT "/proc",
                                      ROOT "/dev/pts", ROOT "/mnt", ROOT "/var"};

static const char *const writable_folders[] = {"/tmp", "/dev/shm", JOB_HOME, JOB_WORKSPACE};

static const struct {
    const char *path;
    const char *target;
} links[] = {{ROOT "/dev/fd", "/proc/self/fd"},       {ROOT "/dev/stdin", "/proc/self/fd/0"},
             {ROOT "/dev/stdout", "/proc/self/fd/1"}, {ROOT "/dev/stderr", "/proc/self/fd/2"},
             {ROOT "/dev/ptmx", "pts/ptmx"},          {ROOT "/var/tmp", "/tmp"}};

static const struct {
    const char *path;
    const char *content;
} generated_files[] = {
    {EMPTY_FILE, ""},
    {ROOT "/etc/passwd", "agent:x:1000:1000::" JOB_HOME ":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
    {ROOT "/etc/group", "agent:x:1000:\nnogroup:x:65534:\n"},
    {ROOT "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {ROOT "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
    /* Files of other owners appear as nobody's, which git would refuse to read. */
    {ROOT "/etc/gitconfig", "[safe]\n\tdirectory = *\n"},
};

/* These describe the host, or its other users. */
static const char *const masked_proc_files[] = {"cmdline", "keys", "key-users", "timer_list"};

static int bind_mount(const char *source, const char *target, uint64_t restrictions, struct error *error)
{
    struct mount_attr attributes = {.attr_set = restrictions};
    if (mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        (restrictions && mount_setattr(AT_FDCWD, target, AT_RECURSIVE, &attributes, sizeof attributes) < 0))
        return error_errno(error, "mount %s", source);
    return 0;
}

static int share(const char *path, uint64_t restrictions, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    AUTO_FREE char *target = string_format(ROOT "%s", path);
    AUTO_FREE char *parent = string_format("%.*s", (int)(strrchr(target, '/') - target), target);
    if (folder_make(AT_FDCWD, S_ISDIR(status.st_mode) ? target : parent, 0755, error) < 0)
        return -1;
    if (S_ISLNK(status.st_mode)) {
        char destination[PATH_MAX] = "";
        if (readlink(path, destination, sizeof destination - 1) < 0 || symlink(destination, target) < 0)
            return error_errno(error, "copy the link %s", path);
        return 0;
    }
    if (!S_ISDIR(status.st_mode) && file_create(AT_FDCWD, target, 0644, span_of(""), error) < 0)
        return -1;
    return bind_mount(path, target, restrictions, error);
}

static int share_system(struct error *error)
{
    AUTO(globfree) glob_t found = {0};
    for (size_t i = 0; i < COUNT_OF(shared_paths); i++)
        glob(shared_paths[i], GLOB_NOSORT | (i ? GLOB_APPEND : 0), NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (share(found.gl_pathv[i], READ_ONLY, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (share(devices[i], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, error) < 0)
            return -1;
    }
    return 0;
}

/* Covers a host path, if one of the shared folders has brought it in. */
static int mask(const char *path, struct error *error)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *target = string_format(ROOT "%s", real ? real : "");
    struct stat outside, inside;
    if (!real || stat(real, &outside) < 0 || lstat(target, &inside) < 0 || inside.st_dev != outside.st_dev ||
        inside.st_ino != outside.st_ino)
        return 0;
    return bind_mount(S_ISDIR(inside.st_mode) ? EMPTY_FOLDER : EMPTY_FILE, target, READ_ONLY, error);
}

static int mask_private_paths(const struct host *host, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(private_paths); i++) {
        if (mask(private_paths[i], error) < 0)
            return -1;
    }
    for (size_t i = 0; i < value_count(host->protected_paths); i++) {
        if (mask(value_text(value_at(host->protected_paths, i)), error) < 0)
            return -1;
    }
    return 0;
}

static int generate_files(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (folder_make(AT_FDCWD, folders[i], 0755, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(generated_files); i++) {
        if (file_create(AT_FDCWD, generated_files[i].path, 0644, span_of(generated_files[i].content), error) <
            0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (symlink(links[i].target, links[i].path) < 0)
            return error_errno(error, "create %s", links[i].path);
    }
    return 0;
}

static int add_writable_folders(const struct host *host, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(writable_folders); i++) {
        AUTO_FREE char *source = string_format("writable%s", writable_folders[i]);
        AUTO_FREE char *target = string_format(ROOT "%s", writable_folders[i]);
        if (folder_make(AT_FDCWD, source, 0755, error) < 0 || folder_make(AT_FDCWD, target, 0755, error) < 0)
            return -1;
        if (chown(source, host->job_id, host->job_id) < 0)
            return error_errno(error, "give %s to the job", writable_folders[i]);
        if (bind_mount(source, target, 0, error) < 0)
            return -1;
    }
    if (mount("devpts", ROOT "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0600,max=32") <
        0)
        return error_errno(error, "mount /dev/pts");
    return 0;
}

static int mount_staging(const char *path, unsigned long flags, int64_t bytes, struct error *error)
{
    /* Empty files take kernel memory and no space, so their number needs a limit of its own. */
    AUTO_FREE char *options =
        string_format("mode=0755,size=%" PRId64 ",nr_inodes=%" PRId64, bytes, bytes / 2048 + 4096);
    if (mount("tmpfs", path, "tmpfs", STAGING_FLAGS | flags, options) < 0)
        return error_errno(error, "mount the sandbox's disk");
    return 0;
}

int root_limit_disk(int64_t bytes, struct error *error)
{
    return bytes == job_limits_prepared.disk ? 0 : mount_staging(".", MS_REMOUNT, bytes, error);
}

int root_build(const struct host *host, struct error *error)
{
    if (mount_staging(host->staging, 0, job_limits_prepared.disk, error) < 0)
        return -1;
    if (chdir(host->staging) < 0 || mkdir(ROOT, 0755) < 0 || mount(ROOT, ROOT, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, ROOT, NULL, MS_SHARED, NULL) < 0)
        return error_errno(error, "create the root");
    if (generate_files(error) < 0 || share_system(error) < 0 || mask_private_paths(host, error) < 0)
        return -1;
    return add_writable_folders(host, error);
}

static int mount_proc(struct error *error)
{
    if (mount("proc", ROOT "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) {
        error_format_errno(error, "mount /proc");
        return identity_add_fix(error);
    }
    for (size_t i = 0; i < COUNT_OF(masked_proc_files); i++) {
        AUTO_FREE char *path = string_format(ROOT "/proc/%s", masked_proc_files[i]);
        if (mount(ROOT "/dev/null", path, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return error_errno(error, "mask /proc/%s", masked_proc_files[i]);
    }
    return 0;
}

int root_enter(struct error *error)
{
    /* Mounts inherited across a user namespace are locked, and only a copy of one can become the root. */
    if (bind_mount(ROOT, ROOT, 0, error) < 0 || mount_proc(error) < 0)
        return -1;
    struct mount_attr read_only = {.attr_set = READ_ONLY};
    if (chdir(ROOT) < 0 || mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(error, "enter the root");
    return 0;
}
