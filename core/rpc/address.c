#include "rpc/address.h"

#include "base/cleanup.h"
#include "base/memory.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define BACKLOG 1024
#define CONNECT_TIMEOUT_SECONDS 10

int address_parse(struct address *address, const char *text, struct error *error)
{
    *address = (struct address){0};
    if (strncmp(text, "unix:", 5) == 0 && text[5]) {
        address->path = text + 5;
        return 0;
    }
    const char *host = text + strnlen(text, 4), *colon = strrchr(host, ':');
    char *rest = NULL;
    long port = colon ? strtol(colon + 1, &rest, 10) : -1;
    if (strncmp(text, "tls:", 4) != 0 || !colon || rest == colon + 1 || *rest || port < 0 || port > 65535 ||
        colon == host || (size_t)(colon - host) >= sizeof address->host)
        return error_set(error, "the address %s is neither unix:PATH nor tls:HOST:PORT", text);
    int bracketed = host[0] == '[' && colon[-1] == ']';
    snprintf(address->host, sizeof address->host, "%.*s", (int)(colon - host) - 2 * bracketed,
             host + bracketed);
    snprintf(address->port, sizeof address->port, "%u", (unsigned short)port);
    return 0;
}

static int open_socket(int family, bool listens)
{
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    struct timeval patience = {.tv_sec = CONNECT_TIMEOUT_SECONDS};
    if (!listens)
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return fd;
}

static int attach(const struct sockaddr *address, socklen_t size, bool listens)
{
    AUTO_CLOSE int fd = open_socket(address->sa_family, listens);
    if (fd < 0 ||
        (listens ? bind(fd, address, size) < 0 || listen(fd, BACKLOG) < 0 : connect(fd, address, size) < 0))
        return -1;
    return fd_take(&fd);
}

static int attach_unix(const char *path, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int folder = -1;
    const char *slash = strrchr(path, '/');
    int size = snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if ((size_t)size >= sizeof address.sun_path && slash) {
        AUTO_FREE char *parent = string_format("%.*s/", (int)(slash - path), path);
        if ((folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return -1;
        size = snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", folder, slash);
    }
    errno = ENAMETOOLONG;
    return (size_t)size < sizeof address.sun_path
               ? attach((struct sockaddr *)&address, sizeof address, listens)
               : -1;
}

static int attach_tcp(const struct address *address, bool listens, struct error *error)
{
    struct addrinfo *found = NULL;
    int code =
        getaddrinfo(address->host, address->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0)
        return error_set(error, "look up %s: %s", address->host, gai_strerror(code));
    int fd = -1;
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = attach(each->ai_addr, each->ai_addrlen, listens);
    if (fd < 0)
        error_format_errno(error, "%s %s port %s", listens ? "listen on" : "connect to", address->host,
                           address->port);
    freeaddrinfo(found);
    return fd;
}

int address_connect(const struct address *address, struct error *error)
{
    if (!address->path)
        return attach_tcp(address, false, error);
    int fd = attach_unix(address->path, false);
    return fd < 0 ? error_errno(error, "connect to %s", address->path) : fd;
}

int address_listen(const struct address *address, struct error *error)
{
    if (!address->path)
        return attach_tcp(address, true, error);
    struct stat status;
    AUTO_CLOSE int other = attach_unix(address->path, false);
    if (other < 0 && errno == ECONNREFUSED && lstat(address->path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(address->path);
    mode_t mask = umask(0177);
    int fd = attach_unix(address->path, true);
    umask(mask);
    return fd < 0 ? error_errno(error, "listen on %s", address->path) : fd;
}
