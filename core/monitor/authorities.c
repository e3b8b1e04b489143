#include "monitor/authorities.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "crypto/certificate.h"
#include "crypto/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <sys/stat.h>

#define MAX_FILE_SIZE (1 * MIB)
#define MAX_TOTAL_SIZE (8 * MIB)
#define BEGIN "-----BEGIN "

static void keep_certificate(void *pem, X509 *certificate)
{
    certificate_write(certificate, pem);
}

/* Undoes what editors and copying do: byte-order marks, UTF-16, indentation, other line ends, and files
 * joined without a line end. Returns how many certificates begin. */
static size_t tidy(struct span text, struct buffer *tidied)
{
    AUTO_BUFFER ascii = {0};
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (span_ends_with(buffer_span(&ascii), "CERTIFICATE-----"))
            buffer_add(&ascii, span_of("\n"));
        if ((signed char)text.data[i] > 0)
            buffer_add(&ascii, span_slice(text, i, 1));
    }
    for (struct span rest = buffer_span(&ascii); rest.size > 0;) {
        struct span line = reader_item(&rest, "\r\n");
        count += span_has(line, BEGIN) && span_ends_with(line, "CERTIFICATE-----");
        if (line.size > 0)
            buffer_format(tidied, "%.*s\n", (int)line.size, line.data);
    }
    return count;
}

int authorities_read(const char *path, struct buffer *pem, struct error *error)
{
    AUTO_BUFFER content = {0};
    AUTO_BUFFER tidied = {0};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    if (file_read(AT_FDCWD, path, MAX_FILE_SIZE, &content, error) < 0)
        return -1;
    size_t begun = tidy(buffer_span(&content), &tidied);
    if (begun > 0)
        return tls_each_certificate(buffer_span(&tidied), keep_certificate, pem) == begun
                   ? 0
                   : error_set(error, "%s holds a damaged certificate", path);
    const unsigned char *der = (const unsigned char *)buffer_span(&content).data;
    X509 *certificate = d2i_X509(NULL, &der, (long)content.size);
    ERR_clear_error();
    if (!certificate)
        return error_set(error, "%s holds no certificate in PEM or DER", path);
    certificate_write(certificate, pem);
    X509_free(certificate);
    return 0;
}

size_t authorities_of_policy(const value_t *manifest, struct document *authorities, struct writer *problems,
                             const char *warning)
{
    const value_t *wanted = field(manifest, "authorities");
    AUTO_WRITER found = {0};
    size_t failures = 0;
    write_map(&found);
    for (size_t i = 0; i < value_count(wanted); i++) {
        const value_t *file = value_at(wanted, i);
        AUTO_BUFFER pem = {0};
        struct error error = {"the policy's authorities are larger than 8 MiB"};
        if (found.bytes.size < MAX_TOTAL_SIZE &&
            authorities_read(field_text_or(file, "path", ""), &pem, &error) == 0) {
            put_string(&found, field_text_or(file, "path", ""), buffer_span(&pem));
            continue;
        }
        error_prepend(&error, "host \"%s\": ca", field_text_or(file, "host", ""));
        write_map(problems);
        put_fields(problems, file, "file", "line", NULL);
        put_text(problems, "message", error.text);
        put_text(problems, "warning", warning);
        write_end(problems);
        failures++;
    }
    writer_decode(&found, authorities);
    return failures;
}
