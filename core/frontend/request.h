/* One msgpack-RPC request: finding its method, checking its parameters, and answering it once. */
#pragma once

#include "frontend/connection.h"

struct request {
    /* First, so that the gateway's callbacks can find the request. */
    struct asker asker;
    struct connection *connection;
    const struct method *method;
    int64_t id;
    size_t weight;
};

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_ARGUMENTS,
    PARAMETER_SECONDS,
    PARAMETER_COUNT,
    PARAMETER_FLAG
};

struct parameter {
    const char *name;
    enum parameter_type type;
    bool required;
    /* For text, in bytes. */
    size_t longest;
};

#define MOST_PARAMETERS 8

/* A table of methods ends with a zeroed row. */
struct method {
    const char *name;
    /* The API level that introduced it. */
    int since;
    /* One of these two. `parameters` is a map, and lasts only for the call. */
    void (*handle)(struct request *request, const value_t *parameters);
    void (*pass_on)(struct gateway *gateway, const struct caller *caller, const value_t *parameters,
                    struct asker *asker);
    struct parameter parameters[MOST_PARAMETERS];
    bool open_to_strangers;
    /* Its reply may be large however small the request, so few of them run at once. */
    bool reads_much;
};

extern const struct method agent_methods[];
extern const struct method admin_methods[];

/* Fails only if the message is not msgpack-RPC, after which the stream cannot be trusted. */
int request_dispatch(struct connection *connection, struct span message, struct error *error);
/* Says why the stream ends. `input` starts at the offending message. */
void request_refuse_stream(struct connection *connection, struct span input, const char *reason);

void request_answer(struct request *request, struct span result);
void request_refuse(struct request *request, enum refusal refusal, const char *format, ...) PRINTF_LIKE(3);
