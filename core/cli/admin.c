#include "cli/admin.h"

#include "base/memory.h"
#include "monitor/state.h"
#include "store/operations.h"

#include <sys/stat.h>

#define ANSWER_TIMEOUT_MS 300000

static int open_store(const char *state, struct database *database, enum database_mode mode,
                      struct error *error)
{
    AUTO_FREE char *folder = string_format("%s/" STATE_STORE, state);
    return database_open(database, folder, mode, error);
}

int admin_read_store(const struct invocation *invocation, struct database *database, struct error *error)
{
    AUTO_FREE char *state = state_choose(option(invocation, "state"), error);
    return state ? open_store(state, database, DATABASE_READ, error) : -1;
}

static int reach_daemon(struct admin *admin, const char *state, struct error *error)
{
    int fd = state_connect(state, error);
    if (fd >= 0)
        client_adopt(&admin->client, fd);
    return fd < 0 ? -1 : 0;
}

int admin_open(struct admin *admin, const struct invocation *invocation, enum admin_need need,
               struct error *error)
{
    AUTO_FREE char *state = state_choose(option(invocation, "state"), error);
    if (!state)
        return -1;
    if (reach_daemon(admin, state, error) == 0)
        return 0;
    if (errno == EACCES)
        return error_wrap(error, "only the daemon's user, root and its admin group may do this");
    if (need == ADMIN_DAEMON)
        return error_set(error, "no daemon is running on the state folder %s", state);
    if (need != ADMIN_CREATE && access(state, F_OK) < 0)
        return error_errno(error, "open the state folder %s", state);
    if (need == ADMIN_READ)
        return open_store(state, &admin->database, DATABASE_READ, error);
    if (state_prepare(state, error) < 0)
        return -1;
    admin->lock = state_lock(state, error);
    admin->has_lock = admin->lock >= 0;
    /* A daemon may have been starting just then. */
    if (!admin->has_lock)
        return errno == EWOULDBLOCK ? reach_daemon(admin, state, error) : -1;
    umask(077);
    return open_store(state, &admin->database, DATABASE_WRITE, error);
}

void admin_close(struct admin *admin)
{
    client_close(&admin->client);
    database_close(&admin->database);
    if (admin->has_lock)
        fd_close(&admin->lock);
}

int admin_call(struct admin *admin, const char *method, struct writer *parameters, struct document *result,
               struct error *error)
{
    if (admin->client.is_open)
        return client_call(&admin->client, method, writer_finish(parameters), ANSWER_TIMEOUT_MS, result,
                           error);
    AUTO_FREE char *actor = string_format("uid %u", geteuid());
    put_text(parameters, "actor", actor);
    return transaction_run_one(&admin->database, method, parameters, result, error);
}

int admin_once(const struct invocation *invocation, enum admin_need need, const char *method,
               struct writer *parameters, struct document *result, struct error *error)
{
    AUTO_ADMIN admin = {0};
    return admin_open(&admin, invocation, need, error) < 0
               ? -1
               : admin_call(&admin, method, parameters, result, error);
}
