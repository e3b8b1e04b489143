#include "monitor/listeners.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "crypto/tls.h"
#include "monitor/state.h"
#include "protocol/ip_address.h"

#include <limits.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define MAX_PEM_SIZE (256 * KIB)

/* With port 0 the kernel chooses one, and the admin needs to hear which. */
static char *bound_address(int fd, const struct address *address)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    return string_format(strchr(address->host, ':') ? "tls:[%s]:%s" : "tls:%s:%s", address->host, port);
}

static int add(struct listeners *listeners, const struct address *address, bool is_admin, struct error *error)
{
    int fd = address_listen(address, error);
    if (fd < 0)
        return -1;
    size_t index = listeners->count++;
    listeners->sockets[index].fd = fd;
    listeners->sockets[index].is_admin = is_admin;
    listeners->sockets[index].is_tls = !address->path;
    listeners->sockets[index].path = string_copy(address->path);
    listeners->sockets[index].address =
        address->path ? string_format("unix:%s", address->path) : bound_address(fd, address);
    /* The token is an agent's only credential, whichever user it runs as. */
    if (address->path && !is_admin && chmod(address->path, 0666) < 0)
        return error_errno(error, "open %s to agents", address->path);
    return 0;
}

static int make_certificate(struct listeners *listeners, const struct listener_settings *settings,
                            const char *certificate, const char *key, struct error *error)
{
    char own_name[HOST_NAME_MAX + 1] = "";
    struct address addresses[MOST_LISTENERS], http;
    const char *hosts[MOST_LISTENERS + 6] = {"localhost", "127.0.0.1", "::1"};
    size_t count = 3;
    if (gethostname(own_name, sizeof own_name - 1) == 0 && own_name[0])
        hosts[count++] = own_name;
    for (size_t i = 0; i < settings->address_count; i++) {
        if (address_parse(&addresses[i], settings->addresses[i], error) == 0 && !addresses[i].path)
            hosts[count++] = addresses[i].host;
    }
    if (settings->http && listeners_parse_http(&http, settings->http, error) == 0)
        hosts[count++] = http.host;
    if (tls_make_certificate(hosts, &listeners->certificate, &listeners->key, error) < 0 ||
        file_replace(AT_FDCWD, key, 0600, buffer_span(&listeners->key), error) < 0)
        return -1;
    log_line("made a self-signed certificate; give clients a copy of %s", certificate);
    return file_replace(AT_FDCWD, certificate, 0644, buffer_span(&listeners->certificate), error);
}

static int load_certificate(struct listeners *listeners, const struct listener_settings *settings,
                            struct error *error)
{
    AUTO_FREE char *own_certificate = string_format("%s/" STATE_TLS_CERTIFICATE, settings->state);
    AUTO_FREE char *own_key = string_format("%s/" STATE_TLS_KEY, settings->state);
    if (!settings->tls_certificate && access(own_certificate, F_OK) < 0)
        return make_certificate(listeners, settings, own_certificate, own_key, error);
    if (file_read(AT_FDCWD, settings->tls_certificate ? settings->tls_certificate : own_certificate,
                  MAX_PEM_SIZE, &listeners->certificate, error) < 0)
        return -1;
    return file_read(AT_FDCWD, settings->tls_key ? settings->tls_key : own_key, MAX_PEM_SIZE, &listeners->key,
                     error);
}

int listeners_parse_http(struct address *address, const char *text, struct error *error)
{
    AUTO_FREE char *full = string_format("tls:%s", text + (strncmp(text, "tls:", 4) == 0 ? 4 : 0));
    if (strchr(text, '/') || address_parse(address, full, error) < 0)
        return error_set(error, "--http takes HOST:PORT or tls:HOST:PORT, not %s", text);
    return 0;
}

/* By what the socket is bound to, whatever the name said. */
static bool is_on_loopback(int fd)
{
    union socket_address bound = {0};
    int port;
    if (getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) < 0)
        return false;
    struct ip_address address = ip_from_socket(&bound.any, &port);
    return ip_is_loopback(&address);
}

static int add_http(struct listeners *listeners, const struct listener_settings *settings,
                    struct error *error)
{
    struct address address;
    size_t index = listeners->count;
    if (listeners_parse_http(&address, settings->http, error) < 0 ||
        add(listeners, &address, false, error) < 0)
        return -1;
    bool is_tls = strncmp(settings->http, "tls:", 4) == 0 || !is_on_loopback(listeners->sockets[index].fd);
    AUTO_FREE char *bound = bound_address(listeners->sockets[index].fd, &address);
    free(listeners->sockets[index].address);
    listeners->sockets[index].address =
        string_format("http%s://%s/mcp", is_tls ? "s" : "", bound + strlen("tls:"));
    listeners->sockets[index].is_http = true;
    listeners->sockets[index].is_tls = is_tls;
    return is_tls && listeners->key.size == 0 ? load_certificate(listeners, settings, error) : 0;
}

int listeners_open(struct listeners *listeners, const struct listener_settings *settings, struct error *error)
{
    for (size_t i = 0; i < settings->address_count; i++) {
        struct address address;
        if (address_parse(&address, settings->addresses[i], error) < 0 ||
            add(listeners, &address, false, error) < 0)
            return -1;
        if (!address.path && listeners->key.size == 0 && load_certificate(listeners, settings, error) < 0)
            return -1;
    }
    if (settings->http && add_http(listeners, settings, error) < 0)
        return -1;
    AUTO_FREE char *admin = string_format("%s/" STATE_ADMIN_SOCKET, settings->state);
    AUTO_FREE char *agent = string_format("%s/" STATE_AGENT_SOCKET, settings->state);
    if (add(listeners, &(struct address){.path = admin}, true, error) < 0)
        return -1;
    if (settings->admin_group >= 0 &&
        (chown(admin, (uid_t)-1, (gid_t)settings->admin_group) < 0 || chmod(admin, 0660) < 0))
        return error_errno(error, "give %s to the admin group", admin);
    return add(listeners, &(struct address){.path = agent}, false, error);
}

void listeners_describe(const struct listeners *listeners, struct writer *settings, struct fd_list *fds)
{
    bool has_tls = false;
    put_array(settings, "listeners");
    for (size_t i = 0; i < listeners->count; i++) {
        write_map(settings);
        put_bool(settings, "admin", listeners->sockets[i].is_admin);
        put_bool(settings, "tls", listeners->sockets[i].is_tls);
        put_bool(settings, "http", listeners->sockets[i].is_http);
        write_end(settings);
        fd_list_add(fds, fcntl(listeners->sockets[i].fd, F_DUPFD_CLOEXEC, 0));
        has_tls |= listeners->sockets[i].is_tls;
    }
    write_end(settings);
    if (has_tls) {
        put_binary(settings, "tls_certificate", buffer_span(&listeners->certificate));
        put_binary(settings, "tls_key", buffer_span(&listeners->key));
    }
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        if (listeners->sockets[i].path)
            unlink(listeners->sockets[i].path);
        fd_close(&listeners->sockets[i].fd);
        free(listeners->sockets[i].path);
        free(listeners->sockets[i].address);
    }
    listeners->count = 0;
    buffer_free(&listeners->certificate);
    buffer_free(&listeners->key);
}
