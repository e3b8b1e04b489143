#include "keeper/ca_trust.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "crypto/base64.h"
#include "keeper/egress_link.h"
#include "root.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE CA_TRUST_FOLDER "/authorities.pem"
#define ADDED CA_TRUST_FOLDER "/added-authorities.pem"
#define KEY_STORE CA_TRUST_FOLDER "/authorities.jks"
#define MAX_BUNDLE_SIZE (8 * MIB)

static const char *const bundle_variables[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
                                               "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"};
static const char *const java_key_stores[] = {ROOT "/etc/ssl/certs/java/cacerts",
                                              ROOT "/usr/lib/jvm/*/lib/security/cacerts",
                                              ROOT "/usr/lib/jvm/*/jre/lib/security/cacerts"};

static void add_counted(struct buffer *out, struct span bytes, size_t width)
{
    buffer_add_number(out, bytes.size, width);
    buffer_add(out, bytes);
}

static void add_entry(struct buffer *entries, size_t number, struct span der)
{
    enum { TRUSTED_CERTIFICATE = 2 };
    AUTO_FREE char *alias = string_format("authority-%zu", number);
    buffer_add_number(entries, TRUSTED_CERTIFICATE, 4);
    add_counted(entries, span_of(alias), 2);
    buffer_add_number(entries, 0, 8);
    add_counted(entries, span_of("X.509"), 2);
    add_counted(entries, der, 4);
}

/* Returns how many there are. */
static size_t add_entries(struct buffer *entries, struct span pem)
{
    size_t count = 0;
    while (pem.size > 0) {
        AUTO_BUFFER der = {0};
        if (span_is(reader_item(&pem, "\n"), "-----BEGIN CERTIFICATE-----") &&
            base64_decode(&der, reader_until(&pem, "-")))
            add_entry(entries, ++count, buffer_span(&der));
    }
    return count;
}

/* Java's JKS format. Its checksum starts with the usual password in UTF-16, and a phrase that the format
 * fixes. */
static int write_key_store(struct span pem, struct error *error)
{
    static const char preamble[] = "\0c\0h\0a\0n\0g\0e\0i\0t"
                                   "Mighty Aphrodite";
    AUTO_BUFFER entries = {0};
    AUTO_BUFFER store = {0};
    unsigned char checksum[SHA_DIGEST_LENGTH];
    buffer_append(&store, preamble, sizeof preamble - 1);
    buffer_add_number(&store, 0xFEEDFEED, 4);
    buffer_add_number(&store, 2, 4);
    buffer_add_number(&store, add_entries(&entries, pem), 4);
    buffer_add(&store, buffer_span(&entries));
    SHA1((const unsigned char *)store.data, store.size, checksum);
    buffer_append(&store, checksum, sizeof checksum);
    return file_create(AT_FDCWD, ROOT KEY_STORE, 0644,
                       span_slice(buffer_span(&store), sizeof preamble - 1, SIZE_MAX), error);
}

/* A link is left alone: here it would lead out of the sandbox's root. */
static int cover(const char *path, const char *with, struct error *error)
{
    AUTO_CLOSE int file = file_open_without_links(AT_FDCWD, path, O_PATH);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    return mount(with, path, NULL, MS_BIND, NULL) < 0 ? error_errno(error, "cover %s", path) : 0;
}

/* A root with no /usr is waiting for its image, whose own bundle then gives way to this one. */
static int cover_bundle(struct span bundle, struct error *error)
{
    if (access(ROOT "/usr", F_OK) == 0)
        return cover(ROOT SYSTEM_BUNDLE, ROOT BUNDLE, error);
    return folder_make(AT_FDCWD, ROOT "/etc/ssl/certs", 0755, error) < 0
               ? -1
               : file_create(AT_FDCWD, ROOT SYSTEM_BUNDLE, 0644, bundle, error);
}

static int cover_key_stores(struct span pem, struct error *error)
{
    AUTO(globfree) glob_t found = {0};
    for (size_t i = 0; i < COUNT_OF(java_key_stores); i++)
        glob(java_key_stores[i], GLOB_NOSORT | (i ? GLOB_APPEND : 0), NULL, &found);
    if (found.gl_pathc > 0 && write_key_store(pem, error) < 0)
        return -1;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (cover(found.gl_pathv[i], ROOT KEY_STORE, error) < 0)
            return -1;
    }
    return 0;
}

int ca_trust_install(struct span authorities, struct writer *variables, struct error *error)
{
    AUTO_BUFFER bundle = {0};
    buffer_add(&bundle, authorities);
    if (access(SYSTEM_BUNDLE, R_OK) == 0 &&
        file_read(AT_FDCWD, SYSTEM_BUNDLE, MAX_BUNDLE_SIZE, &bundle, error) < 0)
        return -1;
    if (file_create(AT_FDCWD, ROOT BUNDLE, 0644, buffer_span(&bundle), error) < 0 ||
        file_create(AT_FDCWD, ROOT ADDED, 0644, authorities, error) < 0 ||
        cover_bundle(buffer_span(&bundle), error) < 0 || cover_key_stores(buffer_span(&bundle), error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        put_text(variables, bundle_variables[i], BUNDLE);
    put_text(variables, "NODE_EXTRA_CA_CERTS", ADDED);
    return 0;
}
