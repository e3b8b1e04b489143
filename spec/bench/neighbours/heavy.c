#include "heavy.h"

#include "base/file.h"
#include "base/memory.h"

#include <stdio.h>

void heavy_send(struct client *client, const char *method, struct writer *parameters)
{
    struct error error;
    if (client_send(client, method, writer_finish(parameters), &error) < 0)
        bench_fail(method, error.text);
}

void heavy_send_call(struct client *client, const char *capability, const char *argument, const char *value)
{
    AUTO_WRITER parameters = {0};
    write_map(&parameters);
    put_text(&parameters, "capability", capability);
    put_map(&parameters, "args");
    if (argument)
        put_text(&parameters, argument, value);
    heavy_send(client, "call", &parameters);
}

void heavy_send_id(struct client *client, const char *method, const char *id)
{
    AUTO_WRITER parameters = {0};
    write_map(&parameters);
    put_text(&parameters, "id", id);
    heavy_send(client, method, &parameters);
}

const value_t *heavy_receive(struct client *client, struct document *reply)
{
    struct error error;
    document_free(reply);
    if (client_receive(client, HEAVY_PATIENCE_MS, reply, &error) < 0)
        bench_fail("a reply", error.text);
    const value_t *refusal = value_at(&reply->root, 2);
    if (value_is_array(refusal))
        bench_fail("a request was refused", value_text(value_at(refusal, 1)));
    return value_at(&reply->root, 3);
}

const value_t *heavy_receive_action(struct client *client, const char *status, struct document *reply)
{
    const value_t *action = heavy_receive(client, reply);
    if (!field_is(action, "status", status))
        bench_fail(string_format("an action is %s and not %s", field_text_or(action, "status", "?"), status),
                   field_text_or(action, "message", "it has no message"));
    return action;
}

void heavy_ask(struct client *client, const char *text, char id[ACTION_ID_SIZE])
{
    AUTO_DOCUMENT reply = {0};
    heavy_send_call(client, "asked", "text", text);
    const value_t *action = heavy_receive_action(client, "pending", &reply);
    snprintf(id, ACTION_ID_SIZE, "%s", field_text_or(action, "id", ""));
}

void heavy_receive_cancelled(struct client *client)
{
    AUTO_DOCUMENT reply = {0};
    const value_t *action = heavy_receive(client, &reply);
    if (!field_is(action, "code", "cancelled"))
        bench_fail("an action was not cancelled", field_text_or(action, "message", "it has no message"));
}

void heavy_cancel(struct client *client, const char *id)
{
    heavy_send_id(client, "action.cancel", id);
    heavy_receive_cancelled(client);
}

void heavy_write_file(const struct daemon *daemon, const char *name, struct span content)
{
    AUTO_FREE char *path = string_format("%s/%s", daemon->folder, name);
    struct error error;
    unlink(path);
    if (file_create(AT_FDCWD, path, 0644, content, &error) < 0)
        bench_fail(path, error.text);
}

pid_t heavy_find_worker(const struct daemon *daemon, const char *role)
{
    AUTO_FREE char *list = string_format("/proc/%d/task/%d/children", daemon->pid, daemon->pid);
    /* The kernel keeps 15 bytes of a name. */
    AUTO_FREE char *wanted = string_format("lunette-%.7s\n", role);
    AUTO_BUFFER children = {0};
    struct error error;
    if (file_read(AT_FDCWD, list, KIB, &children, &error) < 0)
        bench_fail(list, error.text);
    char *rest = (char *)buffer_text(&children);
    for (long child; (child = strtol(rest, &rest, 10)) > 0;) {
        AUTO_FREE char *path = string_format("/proc/%ld/comm", child);
        AUTO_BUFFER name = {0};
        if (file_read(AT_FDCWD, path, KIB, &name, &error) == 0 && strcmp(buffer_text(&name), wanted) == 0)
            return (pid_t)child;
    }
    bench_fail(role, "the daemon has no such worker");
}
