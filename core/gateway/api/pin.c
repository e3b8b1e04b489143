#include "gateway/api/pin.h"

#include "gateway/pipeline/pipeline.h"

#include <stdio.h>

void pin_list_tools(struct gateway *gateway, const char *actor, const value_t *request,
                    struct requester *requester)
{
    struct caller caller = {.team = "-", .session = "-"};
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT call = {0};
    snprintf(caller.agent, NAME_SIZE, "%s", actor);
    snprintf(caller.environment, NAME_SIZE, "%s", field_text_or(request, "environment", ""));
    write_map(&written);
    put_value(&written, "capability", field(request, "server"));
    writer_decode(&written, &call);
    struct action *action = action_new(gateway, &caller, &call, requester);
    action->origin = ORIGIN_PIN;
    pipeline_enter(action);
}
