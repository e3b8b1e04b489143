#include "cli/action_status.h"

#include "base/memory.h"

void action_status_print_refusals(const value_t *action)
{
    const value_t *refused = field(action, "refused");
    for (size_t i = 0; i < value_count(refused); i++)
        command_note("refused (%s): %s", field_bytes(value_at(refused, i), "code").data,
                     field_bytes(value_at(refused, i), "message").data);
}

void action_status_print(const value_t *action)
{
    command_note("%s (%s): %s [action %s]", field_bytes(action, "status").data,
                 field_bytes(action, "code").data, field_bytes(action, "message").data,
                 field_bytes(action, "id").data);
}

enum exit_status action_status_exit_code(const value_t *action)
{
    static const char *const statuses[] = {
        [EXIT_DONE] = "ok", [EXIT_FAILED] = "failed", [EXIT_DENIED] = "denied", [EXIT_PENDING] = "pending"};
    for (enum exit_status status = 0; status < COUNT_OF(statuses); status++) {
        if (statuses[status] && field_is(action, "status", statuses[status]))
            return status;
    }
    return EXIT_UNKNOWN;
}
