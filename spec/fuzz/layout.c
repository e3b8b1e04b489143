/* An OCI layout. Each line is a blob, in which `@` stands for the digest and size of the line before, and `#`
 * for those of an empty layer. The last is also the index. */
#include "fuzz.h"
#include "scratch.h"

#include "base/file.h"
#include "base/memory.h"
#include "crypto/crypto.h"
#include "import/oci.h"

#define MOST_BLOBS 8

static char *put_blob(int layout, struct span content)
{
    struct digest digest = crypto_hash(content);
    AUTO_FREE char *path = string_format("blobs/sha256/%s", digest_hex(&digest).text);
    file_create(layout, path, 0644, content, &(struct error){""});
    return string_format("\"digest\":\"sha256:%s\",\"size\":%zu", digest_hex(&digest).text, content.size);
}

static void write_layout(int layout, struct span input)
{
    static const char empty_archive[1024];
    AUTO_FREE char *layer = put_blob(layout, (struct span){empty_archive, sizeof empty_archive});
    AUTO_FREE char *earlier = string_copy("");
    AUTO_BUFFER blob = {0};
    for (int count = 0; count < MOST_BLOBS && input.size > 0; count++) {
        blob.size = 0;
        for (struct span line = reader_item(&input, "\n"); line.size > 0;) {
            struct span byte = reader_take(&line, 1);
            buffer_add(&blob, span_is(byte, "@")   ? span_of(earlier)
                              : span_is(byte, "#") ? span_of(layer)
                                                   : byte);
        }
        free(earlier);
        earlier = put_blob(layout, buffer_span(&blob));
    }
    file_create(layout, "index.json", 0644, buffer_span(&blob), &(struct error){""});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int layout = -1;
    AUTO_BUFFER variables = {0};
    struct error error;
    layout = layout < 0 ? open(scratch_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : layout;
    REQUIRE(folder_make(layout, "blobs/sha256", 0755, &error) == 0 &&
            folder_make(layout, "root", 0755, &error) == 0);
    AUTO_CLOSE int root = openat(layout, "root", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    write_layout(layout, (struct span){(const char *)data, size});
    oci_unpack(layout, size % 2 ? "a" : NULL, root, &variables, &error);
    for (size_t at = 0; at < variables.size; at += strlen(variables.data + at) + 1)
        REQUIRE(variables.data[at] != '=' && strchr(variables.data + at, '='));
    REQUIRE(removal_of_contents(layout, &error) == 0);
    return 0;
}
