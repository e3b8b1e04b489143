#include "mcp/exchange.h"

#include "rpc/json.h"

struct exchange_list open_exchanges = TAILQ_HEAD_INITIALIZER(open_exchanges);

static void on_refusal(struct asker *asker, enum refusal refusal, const char *message)
{
    (void)refusal;
    exchange_refuse((struct exchange *)asker, MCP_INTERNAL, message);
}

struct exchange *exchange_new(struct gateway *gateway, const struct caller *caller, struct mcp_outlet *outlet)
{
    struct exchange *exchange = memory_new(sizeof *exchange);
    *exchange = (struct exchange){
        .asker.refuse = on_refusal, .gateway = gateway, .caller = *caller, .outlet = outlet};
    TAILQ_INSERT_TAIL(&open_exchanges, exchange, link);
    return exchange;
}

const value_t *exchange_meta(const struct exchange *exchange, const char *key)
{
    return field(field(exchange->parameters, "_meta"), key);
}

static void end(struct exchange *exchange, int status, struct writer *response)
{
    AUTO_BUFFER json = {0};
    struct mcp_outlet *outlet = exchange->outlet;
    if (response && !exchange->is_cancelled)
        json_from_writer(response, &json);
    TAILQ_REMOVE(&open_exchanges, exchange, link);
    document_free(&exchange->message);
    free(exchange->action);
    free(exchange);
    outlet->finish(outlet, json.size > 0 ? status : 202, buffer_span(&json));
}

void exchange_end_silently(struct exchange *exchange)
{
    end(exchange, 202, NULL);
}

void exchange_notify(struct exchange *exchange, const char *method, struct writer *parameters)
{
    AUTO_WRITER notification = {0};
    AUTO_BUFFER json = {0};
    vocabulary_begin(&notification, NULL);
    put_text(&notification, "method", method);
    if (parameters->bytes.size > 0)
        put_encoded(&notification, "params", writer_finish(parameters));
    json_from_writer(&notification, &json);
    exchange->outlet->notify(exchange->outlet, buffer_span(&json));
}

void exchange_answer(struct exchange *exchange, struct writer *result)
{
    AUTO_WRITER response = {0};
    AUTO_DOCUMENT given = {0};
    writer_decode(result, &given);
    vocabulary_begin(&response, field(&exchange->message.root, "id"));
    put_map(&response, "result");
    put_all_fields(&response, &given.root);
    if (exchange->is_modern) {
        put_text(&response, "resultType", "complete");
        /* Of two fields with one name, JSON gets the later. */
        put_map(&response, "_meta");
        put_all_fields(&response, field(&given.root, "_meta"));
        vocabulary_put_self(&response, MCP_META "serverInfo");
    }
    end(exchange, 200, &response);
}

static int status_of(const struct exchange *exchange, enum mcp_error code)
{
    bool is_malformed =
        code == MCP_NOT_JSON || code == MCP_INVALID_REQUEST || code == MCP_UNSUPPORTED_VERSION;
    if (code == MCP_INTERNAL || !(exchange->is_modern || is_malformed))
        return 200;
    return code == MCP_NO_METHOD ? 404 : 400;
}

void exchange_refuse(struct exchange *exchange, enum mcp_error code, const char *message)
{
    const value_t *id = field(&exchange->message.root, "id");
    AUTO_WRITER response = {0};
    vocabulary_begin(&response, value_is_integer(id) || value_is_bytes(id) ? id : &(value_t){0});
    put_map(&response, "error");
    put_int(&response, "code", code);
    put_text(&response, "message", message);
    if (code == MCP_UNSUPPORTED_VERSION) {
        put_map(&response, "data");
        vocabulary_put_versions(&response, "supported");
        put_value(&response, "requested", exchange_meta(exchange, MCP_META "protocolVersion"));
    }
    end(exchange, status_of(exchange, code), &response);
}
