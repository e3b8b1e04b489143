#include "import/oci.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "crypto/crypto.h"
#include "import/unpack.h"
#include "rpc/json.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_JSON_SIZE (4 * MIB)
#define MOST_NESTED_INDEXES 4
#define MOST_LAYERS 256
#define REFERENCE "org.opencontainers.image.ref.name"
#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

bool oci_is_layout(int folder)
{
    return faccessat(folder, "oci-layout", F_OK, 0) == 0 && faccessat(folder, "index.json", F_OK, 0) == 0;
}

static int open_regular(int layout, const char *path, struct error *error)
{
    AUTO_CLOSE int file = unpack_open(layout, path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(error, "open %s", path);
    return S_ISREG(status.st_mode) ? fd_take(&file) : error_set(error, "%s is not a file", path);
}

static int open_blob(int layout, const value_t *descriptor, struct error *error)
{
    static char block[64 * KIB];
    struct span digits = field_bytes(descriptor, "digest");
    struct digest stated;
    if (!reader_skip(&digits, "sha256:") || !digest_parse(&stated, digits))
        return error_set(error, "a blob is not named by its SHA-256");
    AUTO_FREE char *path = string_format("blobs/sha256/%s", digest_hex(&stated).text);
    AUTO_CLOSE int file = open_regular(layout, path, error);
    if (file < 0)
        return -1;
    struct crypto_hasher *hasher = crypto_hash_begin();
    int64_t size = 0;
    for (ssize_t count; (count = read(file, block, sizeof block)) > 0; size += count)
        crypto_hash_add(hasher, (struct span){block, (size_t)count});
    struct digest found = crypto_hash_end(hasher);
    if (!digest_equal(&stated, digest_span(&found)) || size != field_int(descriptor, "size", -1))
        return error_set(error, "%s does not have its stated digest and size", path);
    return fd_take(&file);
}

/* Takes the file over; it may be -1, with the error set. */
static int read_json(int file, struct document *document, struct error *error)
{
    AUTO_CLOSE int own = file;
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", own);
    AUTO_BUFFER text = {0};
    if (own < 0 || file_read(AT_FDCWD, path, MAX_JSON_SIZE, &text, error) < 0)
        return -1;
    return json_to_document(buffer_span(&text), document, error);
}

static bool is_for_this_machine(const value_t *platform)
{
    return !field(platform, "architecture") ||
           (field_is(platform, "architecture", ARCHITECTURE) && field_is(platform, "os", "linux"));
}

static const value_t *choose(const value_t *index, const char *reference, struct error *error)
{
    const value_t *all = field(index, "manifests"), *chosen = NULL;
    AUTO_BUFFER names = {0};
    size_t count = 0;
    for (size_t i = 0; i < value_count(all); i++) {
        const value_t *each = value_at(all, i);
        const char *name = field_text_or(field(each, "annotations"), REFERENCE, "");
        if (!is_for_this_machine(field(each, "platform")))
            continue;
        buffer_format(&names, "%s%.100s", *name ? " " : "", name);
        bool is_new = !chosen || !span_equal(field_bytes(each, "digest"), field_bytes(chosen, "digest"));
        if ((!reference || strcmp(name, reference) == 0) && is_new) {
            chosen = each;
            count++;
        }
    }
    if (count != 1)
        error_format(error, "it has %s for linux/" ARCHITECTURE "%s%.500s",
                     count ? "several images" : "no such image",
                     names.size > 0 ? "; choose with --ref among:" : "", buffer_text(&names));
    return count == 1 ? chosen : NULL;
}

static int find_manifest(int layout, const char *reference, struct document *manifest, struct error *error)
{
    if (read_json(open_regular(layout, "index.json", error), manifest, error) < 0)
        return error_wrap(error, "its index");
    for (int depth = 0; depth <= MOST_NESTED_INDEXES; depth++) {
        AUTO_DOCUMENT index = *manifest;
        *manifest = (struct document){0};
        const value_t *chosen = choose(&index.root, depth == 0 ? reference : NULL, error);
        if (!chosen || read_json(open_blob(layout, chosen, error), manifest, error) < 0)
            return -1;
        if (!field(&manifest->root, "manifests"))
            return 0;
    }
    return error_set(error, "its indexes are nested too deeply");
}

static int add_variables(const value_t *listed, struct buffer *variables, struct error *error)
{
    for (size_t i = 0; i < value_count(listed); i++) {
        const char *variable = value_text(value_at(listed, i));
        if (!variable || *variable == '=' || !strchr(variable, '='))
            return error_set(error, "entry %zu of its Env is not NAME=VALUE", i + 1);
        buffer_append(variables, variable, strlen(variable) + 1);
    }
    return 0;
}

int oci_unpack(int layout, const char *reference, int root, struct buffer *variables, struct error *error)
{
    AUTO_DOCUMENT manifest = {0};
    AUTO_DOCUMENT configuration = {0};
    if (find_manifest(layout, reference, &manifest, error) < 0 ||
        read_json(open_blob(layout, field(&manifest.root, "config"), error), &configuration, error) < 0)
        return -1;
    if (!is_for_this_machine(&configuration.root))
        return error_set(error, "it is not for linux/" ARCHITECTURE);
    const value_t *layers = field(&manifest.root, "layers");
    if (value_count(layers) == 0 || value_count(layers) > MOST_LAYERS)
        return error_set(error, "an image needs 1 to %d layers", MOST_LAYERS);
    if (add_variables(field(field(&configuration.root, "config"), "Env"), variables, error) < 0)
        return -1;
    /* A whiteout hides only what lower layers made, wherever in its own it stands. */
    for (size_t i = 0; i < value_count(layers); i++) {
        AUTO_CLOSE int layer = open_blob(layout, value_at(layers, i), error);
        if (layer < 0 || (i > 0 && unpack_file(layer, root, UNPACK_WHITEOUTS, error) < 0) ||
            unpack_file(layer, root, UNPACK_LAYER, error) < 0)
            return error_wrap(error, "layer %zu", i + 1);
    }
    return 0;
}
