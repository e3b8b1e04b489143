#include "cli/doctor/drill_fixture.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "rpc/json.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PATIENCE_MS 30000
#define MOST_COMMAND_WORDS 16

static pid_t fork_follower(void)
{
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    return child;
}

static _Noreturn void serve_mock(int listener, int seen)
{
    for (;;) {
        AUTO_CLOSE int peer = accept(listener, NULL, NULL);
        char bytes[4 * KIB];
        struct span head = {bytes, 0};
        ssize_t count = 1;
        while (count > 0 && !span_has(head, "\r\n\r\n") &&
               poll(&(struct pollfd){peer, POLLIN}, 1, PATIENCE_MS) > 0) {
            count = read(peer, bytes + head.size, sizeof bytes - head.size);
            head.size += count > 0 ? (size_t)count : 0;
        }
        file_write_all(seen, head);
        file_write_all(peer, span_of("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
    }
}

/* Returns its port. */
static int start_mock(struct drill_fixture *fixture, struct error *error)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 8) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0 ||
        (fixture->mock = fork_follower()) < 0)
        return error_errno(error, "start a mock server on loopback");
    if (fixture->mock == 0)
        serve_mock(listener, fixture->seen);
    return ntohs(address.sin_port);
}

static void read_back(int file, struct buffer *content)
{
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", file);
    struct error ignored;
    file_read(AT_FDCWD, path, MIB, content, &ignored);
}

static pid_t start_self(const char *const *words, const char *input, int output, int complaints)
{
    const char *argv[MOST_COMMAND_WORDS + 2] = {"lunette", NULL};
    size_t count = 0;
    for (; words[count] && count < MOST_COMMAND_WORDS - 1; count++)
        argv[count + 1] = words[count];
    argv[count + 1] = "--json";
    pid_t child = fork_follower();
    if (child != 0)
        return child;
    int given = memfd_create("input", MFD_CLOEXEC);
    if (file_write_all(given, span_of(input ? input : "")) == 0 && lseek(given, 0, SEEK_SET) == 0 &&
        dup2(given, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(complaints, STDERR_FILENO) >= 0)
        execv("/proc/self/exe", (char **)argv);
    _exit(127);
}

static int blame(const char *command, int complaints, struct error *error)
{
    AUTO_BUFFER said = {0};
    read_back(complaints, &said);
    said.size -= span_ends_with(buffer_span(&said), "\n");
    return error_set(error, "`%s` said: %s", command, buffer_text(&said));
}

int drill_command(const char *const *words, const char *input, struct document *printed, struct error *error)
{
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int complaints = memfd_create("complaints", MFD_CLOEXEC);
    AUTO_BUFFER text = {0};
    int status;
    pid_t child = start_self(words, input, output, complaints);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_errno(error, "run `%s`", words[0]);
    read_back(output, &text);
    document_free(printed);
    if (!WIFEXITED(status) || json_to_document(buffer_span(&text), printed, error) < 0)
        return blame(words[0], complaints, error);
    return WEXITSTATUS(status);
}

static int register_as(const char *variable, const char *const *words, struct error *error)
{
    AUTO_DOCUMENT added = {0};
    if (drill_command(words, NULL, &added, error) < 0)
        return -1;
    return setenv(variable, field_text_or(&added.root, "token", ""), true);
}

static int start_daemon(struct drill_fixture *fixture, const char *policy, struct error *error)
{
    AUTO_CLOSE int log = memfd_create("log", MFD_CLOEXEC);
    fixture->daemon = start_self((const char *[]){"serve", "--policy", policy, NULL}, NULL, log, log);
    for (int64_t deadline = clock_steady_ms() + PATIENCE_MS;
         fixture->daemon > 0 && clock_steady_ms() < deadline;) {
        AUTO_BUFFER said = {0};
        read_back(log, &said);
        if (span_has(buffer_span(&said), "lunette: ready"))
            return 0;
        fixture->daemon = waitpid(fixture->daemon, NULL, WNOHANG) == 0 ? fixture->daemon : 0;
        poll(NULL, 0, 20);
    }
    return blame("serve", log, error);
}

int drill_fixture_open(struct drill_fixture *fixture, const char *folder, const char *policy,
                       struct error *error)
{
    /* Nothing may lead to the user's own daemon, keys or proxy. */
    static const char *const inherited[] = {"LUNETTE_ADDRESS", "LUNETTE_PROXY", "CREDENTIALS_DIRECTORY"};
    AUTO_FREE char *state = string_format("%s/drill-state", folder);
    AUTO_FREE char *policy_folder = string_format("%s/drill-policy", folder);
    AUTO_FREE char *path = string_format("%s/policy.lua", policy_folder);
    AUTO_DOCUMENT stored = {0};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        unsetenv(inherited[i]);
    *fixture = (struct drill_fixture){.seen = memfd_create("seen", MFD_CLOEXEC)};
    if (setenv("LUNETTE_STATE", state, true) < 0)
        memory_exhausted();
    int port = start_mock(fixture, error);
    AUTO_FREE char *text = string_format("local PORT = %d\n%s", port, policy);
    if (port < 0 || folder_make(AT_FDCWD, policy_folder, 0700, error) < 0 ||
        file_create(AT_FDCWD, path, 0600, span_of(text), error) < 0 ||
        start_daemon(fixture, policy_folder, error) < 0 ||
        register_as(
            "LUNETTE_TOKEN",
            (const char *[]){"agent", "add", "drill", "--team", "drill", "--environment", "drill", NULL},
            error) < 0 ||
        register_as("LUNETTE_USER_TOKEN",
                    (const char *[]){"user", "add", "approver", "--group", "drill", NULL}, error) < 0)
        return -1;
    return drill_command((const char *[]){"secret", "set", "drill", "--environment", "drill", NULL},
                         DRILL_SECRET, &stored, error);
}

void drill_fixture_close(struct drill_fixture *fixture)
{
    const pid_t children[] = {fixture->daemon, fixture->mock};
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if (children[i] > 0 && kill(children[i], SIGTERM) == 0)
            waitpid(children[i], NULL, 0);
    }
    fd_close(&fixture->seen);
}

bool drill_mock_saw(const struct drill_fixture *fixture, const char *text)
{
    AUTO_BUFFER seen = {0};
    read_back(fixture->seen, &seen);
    return span_has(buffer_span(&seen), text);
}
