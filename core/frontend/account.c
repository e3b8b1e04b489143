#include "frontend/account.h"

#include "base/memory.h"

#include <stdio.h>

#define MOST_OPEN_REQUESTS ((size_t)4096)
#define MOST_OPEN_REQUEST_BYTES (256 * MIB)

struct account *account_hold(struct server *server, const char *agent)
{
    struct account *account = LIST_FIRST(&server->accounts);
    while (account && strcmp(account->agent, agent) != 0)
        account = LIST_NEXT(account, link);
    if (!account) {
        account = memory_new(sizeof *account);
        snprintf(account->agent, sizeof account->agent, "%s", agent);
        LIST_INSERT_HEAD(&server->accounts, account, link);
    }
    account->holders++;
    return account;
}

void account_release(struct account *account)
{
    if (!account || --account->holders > 0)
        return;
    LIST_REMOVE(account, link);
    free(account);
}

bool account_is_overdrawn(const struct account *account, bool adds_no_work)
{
    if (adds_no_work)
        return account && account->open_requests > 2 * MOST_OPEN_REQUESTS;
    return account && (account->open_requests > MOST_OPEN_REQUESTS ||
                       account->open_request_bytes > MOST_OPEN_REQUEST_BYTES);
}

bool account_has_all_its_connections(const struct server *server, const struct account *account)
{
    return account->connections > server->most_connections / 4;
}
