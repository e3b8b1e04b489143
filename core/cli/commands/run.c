/* lunette run */
#include "base/cleanup.h"
#include "base/memory.h"
#include "cli/action_status.h"
#include "cli/admin.h"
#include "cli/command_table.h"
#include "cli/commands/run_relay.h"
#include "crypto/crypto.h"
#include "rpc/json.h"

#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define NAME_DIGITS 32
#define KEEPER_TIMEOUT_MS 10000

static int listen_for_keeper(char name[NAME_DIGITS + 1], struct error *error)
{
    struct sockaddr_un address = {AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    crypto_random_hex(name, NAME_DIGITS);
    memcpy(address.sun_path + 1, name, NAME_DIGITS);
    if (bind(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + NAME_DIGITS) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(error, "listen for the sandbox");
    return fd_take(&fd);
}

static uid_t user_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.uid;
}

/* Anyone can connect to an abstract socket. Returns -1 if the daemon answers first, as it does with a denial.
 */
static int accept_keeper(int listener, int daemon)
{
    for (;;) {
        struct pollfd waits[] = {{listener, POLLIN}, {daemon, POLLIN}};
        poll(waits, COUNT_OF(waits), -1);
        AUTO_CLOSE int fd = waits[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0 && user_of(fd) == user_of(daemon))
            return fd_take(&fd);
        if (waits[1].revents)
            return -1;
    }
}

static void write_request(const struct invocation *invocation, const char *name, struct writer *request)
{
    write_map(request);
    put_text(request, "profile", invocation->arguments[0]);
    put_text(request, "agent", option(invocation, "agent"));
    put_text(request, "on_behalf_of", option(invocation, "on-behalf-of"));
    put_array(request, "args");
    for (size_t i = 1; i < invocation->argument_count; i++)
        write_text(request, invocation->arguments[i]);
    write_end(request);
    put_map(request, "console");
    put_text(request, "socket", name);
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        put_text(request, "term", getenv("TERM") ? getenv("TERM") : "dumb");
}

/* Returns the signal that ended it, or 0. Closing the link ends the job. */
static int attend(int keeper)
{
    AUTO(wire_close) struct wire link;
    AUTO_MESSAGE streams = {0};
    struct error ignored;
    wire_open(&link, keeper);
    return wire_receive(&link, &streams, KEEPER_TIMEOUT_MS, &ignored) < 0 ? 0
                                                                          : relay_run(&streams.fds, &link);
}

static enum exit_status run(const struct invocation *invocation)
{
    AUTO_ADMIN admin = {0};
    AUTO_WRITER request = {0};
    AUTO_DOCUMENT action = {0};
    struct error error;
    char name[NAME_DIGITS + 1];
    AUTO_CLOSE int listener = listen_for_keeper(name, &error);
    if (listener < 0 || admin_open(&admin, invocation, ADMIN_DAEMON, &error) < 0)
        return command_failed(&error);
    write_request(invocation, name, &request);
    if (client_send(&admin.client, "run", writer_finish(&request), &error) < 0)
        return command_failed(&error);
    int keeper = accept_keeper(listener, admin.client.fd), signal = keeper < 0 ? 0 : attend(keeper);
    if (client_await(&admin.client, -1, &action, &error) < 0) {
        command_failed(&error);
        return admin.client.unanswered ? EXIT_UNKNOWN : EXIT_FAILED;
    }
    action_status_print_refusals(&action.root);
    if (invocation->json)
        json_print(&action.root);
    if (signal || field(&action.root, "exit_code"))
        return (enum exit_status)(signal ? 128 + signal : field_int(&action.root, "exit_code", 0));
    action_status_print(&action.root);
    return action_status_exit_code(&action.root);
}

const struct command command_run = {
    "run",
    "PROFILE [-- ARGUMENT...]",
    "Run an agent's own program confined, in a fresh session",
    1,
    MOST_WORDS,
    run,
    {{"agent", "NAME", "the agent that it is", .required = true},
     {"on-behalf-of", "USER", "the person it acts for; the agent must have been added with --delegate"}}};
