#include "monitor/reverted_policy.h"

#include "base/file.h"
#include "base/memory.h"
#include "monitor/bundle.h"

int reverted_policy_read(const char *state, struct document *bundle, struct error *error)
{
    AUTO_FREE char *path = string_format("%s/" REVERTED_POLICY_FILE, state);
    AUTO_BUFFER bytes = {0};
    if (file_read(AT_FDCWD, path, 32 * MIB, &bytes, error) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    if (bundle_decode(buffer_span(&bytes), bundle, error) < 0)
        return error_wrap(error, "delete %s to start from the policy folder", path);
    return 0;
}

int reverted_policy_write(const char *state, const value_t *bundle, struct error *error)
{
    AUTO_CLOSE int directory = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_WRITER bytes = {0};
    if (bundle) {
        bundle_write_stored(bundle, &bytes);
        return file_replace(directory, REVERTED_POLICY_FILE, 0600, writer_finish(&bytes), error);
    }
    if (unlinkat(directory, REVERTED_POLICY_FILE, 0) < 0)
        return errno == ENOENT ? 0 : error_errno(error, "remove " REVERTED_POLICY_FILE);
    return fsync(directory) < 0 ? error_errno(error, "sync %s", state) : 0;
}
