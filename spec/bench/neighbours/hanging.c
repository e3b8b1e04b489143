/* The heavy case of a notifier and an issuer that take a request and never answer. All servers are sockets of
 * this process, on loopback. */
#include "heavy.h"

#include "base/file.h"
#include "base/memory.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>

#define KEPT_PENDING 64
#define ROUND_PAUSE_MS 50
#define PATIENCE_MS 120000
/* After this, egress gives a request up. Whoever waits behind one waits about as long. */
#define REQUEST_LIMIT_MS 10000
#define MOST_SHARE_OF_LIMIT 0.05

static const char servers_policy[] =
    "host 'servers.test' { address = '127.0.0.1', cleartext = true }\n"
    "for name, port in pairs { hanging = %d, healthy = %d } do\n"
    "  notifier (name) { notify = function(notice, lease)\n"
    "    lease.request { url = ('http://servers.test:%%d/%%s'):format(port, notice.id), body = 'waiting' }\n"
    "  end }\n"
    "end\n"
    "provider 'hanging' { mint = function(_, lease)\n"
    "  return { value = lease.request { url = 'http://servers.test:%d/token' }.json('token') } end }\n"
    "credential 'minted' { provider = 'hanging', inject = { env = 'TOKEN' } }\n"
    "capability 'minting' { effect = 'read',\n"
    "  job = function() return { argv = { '/bin/true' }, credentials = { 'minted' } } end }\n";

static int hanging_notifier, healthy_notifier, hanging_issuer;
static struct samples notices, cancels;

/* Returns the port. */
static int listen_on_loopback(int *fd)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(*fd, SOMAXCONN) < 0 ||
        getsockname(*fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        bench_fail("listen", strerror(errno));
    return ntohs(address.sin_port);
}

static void start_servers(const struct daemon *daemon, struct client *client)
{
    (void)client;
    AUTO_BUFFER printed = {0};
    AUTO_FREE char *text =
        string_format(servers_policy, listen_on_loopback(&hanging_notifier),
                      listen_on_loopback(&healthy_notifier), listen_on_loopback(&hanging_issuer));
    heavy_write_file(daemon, "policy/servers.lua", span_of(text));
    bench_run((const char *[]){bench_program, "reload", "--state", daemon->state, NULL}, &printed);
}

static void await_readable(int fd, const char *server)
{
    if (poll(&(struct pollfd){fd, POLLIN}, 1, PATIENCE_MS) != 1)
        bench_fail(server, "no request came");
}

/* Returns the connection, once the request's head has come. */
static int accept_request(int listener, const char *server, struct buffer *request)
{
    await_readable(listener, server);
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    while (!strstr(buffer_text(request), "\r\n\r\n")) {
        await_readable(fd, server);
        ssize_t count = read(fd, buffer_reserve(request, KIB), KIB);
        if (count <= 0)
            bench_fail(server, "a request was cut short");
        request->size += (size_t)count;
    }
    return fd;
}

static void time_notice(struct client *client, char id[ACTION_ID_SIZE])
{
    double began = bench_now_ms();
    heavy_ask(client, NULL, id);
    for (bool has_come = false; !has_come;) {
        AUTO_BUFFER request = {0};
        AUTO_CLOSE int fd = accept_request(healthy_notifier, "the healthy notifier", &request);
        file_write_all(fd, span_of("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"));
        has_come = strstr(buffer_text(&request), id) != NULL;
    }
    samples_add(&notices, bench_now_ms() - began);
}

static void time_cancel(struct client *client)
{
    AUTO_WRITER call = {0};
    AUTO_DOCUMENT reply = {0};
    AUTO_BUFFER request = {0};
    write_map(&call);
    put_text(&call, "capability", "minting");
    put_int(&call, "wait", 0);
    heavy_send(client, "call", &call);
    const value_t *action = heavy_receive_action(client, "running", &reply);
    int unanswered = accept_request(hanging_issuer, "the issuer", &request);
    double began = bench_now_ms();
    heavy_cancel(client, field_text(action, "id"));
    samples_add(&cancels, bench_now_ms() - began);
    close(unanswered);
}

/* The first round leaves many notices hanging before it waits for anything. */
static void use_hanging_servers(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon;
    static char pending[KEPT_PENDING][ACTION_ID_SIZE];
    for (int i = 0; number == 0 && i < KEPT_PENDING; i++)
        time_notice(client, pending[i]);
    heavy_cancel(client, pending[number % KEPT_PENDING]);
    time_notice(client, pending[number % KEPT_PENDING]);
    time_cancel(client);
    poll(NULL, 0, ROUND_PAUSE_MS);
}

static void judge_waits(void)
{
    AUTO_BUFFER request = {0};
    close(accept_request(hanging_notifier, "the hanging notifier", &request));
    samples_print("the healthy notifier's notice", &notices);
    samples_print("a cancel, while the issuer hangs", &cancels);
    bench_judge("slowest notice / a request's 10 s", samples_percentile(&notices, 100) / REQUEST_LIMIT_MS,
                MOST_SHARE_OF_LIMIT);
    bench_judge("slowest cancel / a request's 10 s", samples_percentile(&cancels, 100) / REQUEST_LIMIT_MS,
                MOST_SHARE_OF_LIMIT);
}

const struct heavy_case heavy_hanging = {"hanging",
                                         "a notifier and an issuer that never answer",
                                         HEAVY_ASKED_POLICY,
                                         .prepare = start_servers,
                                         .round = use_hanging_servers,
                                         .finish = judge_waits};
