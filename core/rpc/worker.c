#include "rpc/worker.h"

#include "base/log.h"

#include <fcntl.h>

void worker_expect_socket(void)
{
    if (fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC) < 0) {
        log_line("this program is a part of the daemon; start that with `lunette serve`");
        exit(2);
    }
}

void worker_await_settings(struct message *settings)
{
    struct wire monitor;
    struct error error;
    worker_expect_socket();
    wire_open(&monitor, WORKER_SOCKET);
    /* The monitor sends nothing more until it is answered, so no input is lost with this wire. */
    if (wire_receive(&monitor, settings, -1, &error) < 0)
        exit(1);
    fd_take(&monitor.fd);
    wire_close(&monitor);
}
