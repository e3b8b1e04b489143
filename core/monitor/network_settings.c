#include "monitor/network_settings.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/normal.h"
#include "base/reader.h"
#include "crypto/base64.h"
#include "monitor/authorities.h"
#include "protocol/url_path.h"

#include <event2/util.h>
#include <fcntl.h>
#include <openssl/x509.h>
#include <string.h>

#define MAX_FILE_SIZE (8 * MIB)
#define PROXY_FORM "the proxy must be written http://[USER:PASSWORD@]HOST:PORT"

/* No message repeats the URL, which may hold a password. */
static int put_proxy(const char *url, struct writer *settings, struct error *error)
{
    struct span rest = span_of(url);
    struct normal normal;
    uint64_t port;
    reader_skip(&rest, "http://");
    const char *at = strrchr(rest.data, '@');
    struct span login = reader_take(&rest, at ? (size_t)(at - rest.data) : 0);
    reader_skip(&rest, "@");
    rest.size -= span_ends_with(rest, "/");
    const char *colon = memrchr(rest.data, ':', rest.size);
    struct span host = reader_take(&rest, colon ? (size_t)(colon - rest.data) : 0);
    AUTO_FREE char *origin =
        string_format("http://%.*s%.*s", (int)host.size, host.data, (int)rest.size, rest.data);
    if (span_has(login, "://") || span_has(host, "/") || !reader_skip(&rest, ":") ||
        !span_to_number(rest, 10, &port) || normal_url(span_of(origin), &normal))
        return error_set(error, PROXY_FORM);
    put_map(settings, "proxy");
    put_string(settings, "host", host);
    put_int(settings, "port", (int64_t)port);
    if (login.size > 0) {
        AUTO_BUFFER decoded = {0};
        AUTO_BUFFER authorization = {0};
        url_unescape(&decoded, login);
        buffer_add(&authorization, span_of("Basic "));
        base64_encode(&authorization, buffer_span(&decoded));
        put_string(settings, "authorization", buffer_span(&authorization));
    }
    write_end(settings);
    return 0;
}

int network_options_check(const struct network_options *options, struct error *error)
{
    AUTO_WRITER ignored = {0};
    struct sockaddr_storage address;
    if (options->name_server && evutil_parse_sockaddr_port(options->name_server, (struct sockaddr *)&address,
                                                           &(int){sizeof address}) < 0)
        return error_set(error, "--dns must be an address, with or without a port, not %s",
                         options->name_server);
    write_map(&ignored);
    return options->proxy ? put_proxy(options->proxy, &ignored, error) : 0;
}

/* The first of the files that can be read counts. */
static void put_file(struct writer *writer, const char *key, const char *const *paths)
{
    struct error ignored;
    for (; *paths; paths++) {
        AUTO_BUFFER content = {0};
        if (file_read(AT_FDCWD, *paths, MAX_FILE_SIZE, &content, &ignored) == 0) {
            put_binary(writer, key, buffer_span(&content));
            return;
        }
    }
}

int network_settings_read(const struct network_options *options, struct document *settings,
                          struct error *error)
{
    AUTO_WRITER writer = {0};
    AUTO_BUFFER pem = {0};
    write_map(&writer);
    if (options->proxy && put_proxy(options->proxy, &writer, error) < 0)
        return -1;
    if (options->authorities && authorities_read(options->authorities, &pem, error) < 0)
        return error_wrap(error, "--ca");
    put_string(&writer, "authorities", buffer_span(&pem));
    put_file(&writer, "system_authorities",
             (const char *[]){"/etc/ssl/certs/ca-certificates.crt", X509_get_default_cert_file(), NULL});
    writer_decode(&writer, settings);
    return 0;
}

void network_settings_write_resolver(const struct network_options *options, struct writer *writer)
{
    AUTO_FREE char *chosen =
        options->name_server ? string_format("nameserver %s", options->name_server) : NULL;
    write_map(writer);
    put_text(writer, "resolv_conf", chosen);
    if (!chosen)
        put_file(writer, "resolv_conf", (const char *[]){"/etc/resolv.conf", NULL});
    put_file(writer, "hosts", (const char *[]){"/etc/hosts", NULL});
    write_end(writer);
}
