#include "frontend/request.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

enum { RPC_REQUEST, RPC_RESPONSE, RPC_NOTIFICATION };

#define LARGE_REPLY_WEIGHT (2 * MIB)
/* A message is copied as it travels, and grows when it is decoded. */
#define WEIGHT_PER_BYTE 4
#define WEIGHT_PER_VALUE 96

static void send_response(struct connection *connection, int64_t id, int refusal, const char *message,
                          struct span result)
{
    AUTO_WRITER response = {0};
    write_array(&response);
    write_int(&response, RPC_RESPONSE);
    write_int(&response, id);
    if (message) {
        write_array(&response);
        write_int(&response, refusal);
        write_text(&response, message);
        write_end(&response);
    } else {
        write_nil(&response);
    }
    write_encoded(&response, result);
    connection_send(connection, writer_finish(&response));
}

static void end(struct request *request)
{
    connection_end_request(request->connection, request->account, request->weight);
    free(request);
}

void request_answer(struct request *request, struct span result)
{
    send_response(request->connection, request->id, 0, NULL, result);
    end(request);
}

void request_refuse(struct request *request, enum refusal refusal, const char *format, ...)
{
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    message.text[utf8_whole_prefix(span_of(message.text))] = '\0';
    send_response(request->connection, request->id, refusal, message.text, span_of(""));
    end(request);
}

static void on_answer(struct asker *asker, struct span result)
{
    request_answer((struct request *)asker, result);
}

static void on_refusal(struct asker *asker, enum refusal refusal, const char *message)
{
    request_refuse((struct request *)asker, refusal, "%s", message);
}

void request_notify(struct request *request, const char *method, struct writer *parameters)
{
    AUTO_WRITER notification = {0};
    put_int(parameters, "msgid", request->id);
    write_array(&notification);
    write_int(&notification, RPC_NOTIFICATION);
    write_text(&notification, method);
    write_array(&notification);
    write_encoded(&notification, writer_finish(parameters));
    connection_send(request->connection, writer_finish(&notification));
}

static void on_output(struct asker *asker, const char *action, const char *stream, struct span data)
{
    AUTO_WRITER output = {0};
    write_map(&output);
    put_text(&output, "id", action);
    put_text(&output, "stream", stream);
    put_string(&output, "data", data);
    request_notify((struct request *)asker, "action.output", &output);
}

static int check_parameters(const struct method *method, const value_t *list, struct error *error)
{
    const value_t *map = value_at(list, 0);
    if (!value_is_array(list) || value_count(list) > 1 || (map && !parameters_are_map(map)))
        return error_set(error, "params must be an array that holds one map, or nothing");
    return parameters_check(method->name, method->parameters, map, error);
}

static const struct method *find_among(const struct method *method, struct span name)
{
    while (method->name && !span_equal(name, span_of(method->name)))
        method++;
    return method->name ? method : NULL;
}

static const struct method *find_method(const struct connection *connection, struct span name)
{
    const struct method *method =
        find_among(connection->role == ROLE_ADMIN ? admin_methods : agent_methods, name);
    return method || connection->role != ROLE_STRANGER ? method : find_among(person_methods, name);
}

static void serve(struct connection *connection, int64_t id, const value_t *message, size_t weight)
{
    const struct method *method = find_method(connection, value_bytes(value_at(message, 2)));
    const value_t *parameters = value_at(value_at(message, 3), 0);
    struct request *request = memory_new(sizeof *request);
    *request = (struct request){.connection = connection,
                                .method = method,
                                .id = id,
                                .weight = weight,
                                .account = connection->account};
    request->weight += method && method->reads_much ? LARGE_REPLY_WEIGHT : 0;
    request->asker =
        (struct asker){on_answer, on_refusal, field_true(parameters, "stream") ? on_output : NULL};
    connection_begin_request(connection, request->account, request->weight);
    struct error error;
    if (!method)
        request_refuse(request, REFUSAL_NO_METHOD, "there is no such method; api.info lists them");
    else if (connection->role == ROLE_STRANGER && !method->open_to_strangers)
        request_refuse(request, REFUSAL_UNAUTHENTICATED, "send hello with a token first");
    else if (connection->session_is_over)
        request_refuse(request, REFUSAL_UNAUTHENTICATED, "this session has been closed or has expired");
    else if (!method->never_overdraws && account_is_overdrawn(request->account))
        request_refuse(request, REFUSAL_UNAVAILABLE,
                       "this agent has too many requests open; wait for some to end");
    else if (check_parameters(method, value_at(message, 3), &error) < 0)
        request_refuse(request, REFUSAL_BAD_PARAMETERS, "%s", error.text);
    else if (method->handle)
        method->handle(request, parameters);
    else
        method->pass_on(connection->server->gateway, &connection->caller, parameters, &request->asker);
}

int request_dispatch(struct connection *connection, struct span bytes, size_t values, struct error *error)
{
    AUTO_DOCUMENT document = {0};
    if (document_decode(&document, bytes, error) < 0)
        return -1;
    const value_t *message = &document.root;
    int64_t type = value_is_array(message) ? value_int(value_at(message, 0), -1) : -1;
    int64_t id = value_int(value_at(message, 1), -1);
    /* Stock clients send both of these unasked. */
    if ((type == RPC_NOTIFICATION && value_count(message) == 3) ||
        (type == RPC_RESPONSE && value_count(message) == 4))
        return 0;
    if (type != RPC_REQUEST || value_count(message) != 4 || id < 0 || id > UINT32_MAX ||
        !value_is_bytes(value_at(message, 2)))
        return error_set(error, "a request is [0, msgid, method, params]");
    serve(connection, id, message, bytes.size * WEIGHT_PER_BYTE + values * WEIGHT_PER_VALUE);
    return 0;
}

/* The id of a request that cannot be decoded as a whole, if its first bytes give one; otherwise 0. */
static int64_t leading_id(struct span input)
{
    const char start[] = {(char)0x94, RPC_REQUEST};
    struct span rest = span_slice(input, sizeof start, 9);
    struct scan scan = {0};
    struct error ignored;
    AUTO_DOCUMENT id = {0};
    if (span_equal(span_slice(input, 0, sizeof start), (struct span){start, sizeof start}) &&
        scan_continue(&scan, rest, (struct scan_limits){rest.size, 1}, &ignored) == SCAN_COMPLETE)
        document_decode(&id, span_slice(rest, 0, scan.offset), &ignored);
    return value_int(&id.root, 0);
}

void request_refuse_stream(struct connection *connection, struct span input, const char *reason)
{
    send_response(connection, leading_id(input), REFUSAL_MALFORMED, reason, span_of(""));
}
