/* The heavy work that the agent `bench` does while its neighbour is timed, and what the cases share. */
#pragma once

#include "bench.h"

struct heavy_case {
    const char *name;
    const char *description;
    /* Added to a policy that allows everything, and has the capability `true` and the workspace `tree`. */
    const char *policy;
    /* A library to preload into the launcher, or NULL. */
    const char *launcher_preload;
    /* Runs before anything is timed. It may be NULL. */
    void (*prepare)(const struct daemon *daemon, struct client *client);
    /* Does the work once, and fails unless it really ran and ended as it should. It is repeated, in a process
     * of its own, until the neighbour has enough samples. */
    void (*round)(const struct daemon *daemon, struct client *client, int number);
    /* Judges figures of the case's own, in that process, after the last round. It may be NULL. */
    void (*finish)(void);
};

extern const struct heavy_case heavy_reversal, heavy_large_changes, heavy_prune, heavy_apply;
extern const struct heavy_case heavy_check, heavy_when, heavy_reload;
extern const struct heavy_case heavy_slots, heavy_waits, heavy_tokens, heavy_pending;
extern const struct heavy_case heavy_hanging;

#define HEAVY_PATIENCE_MS 900000
#define ACTION_ID_SIZE 128

/* The capability `asked`, whose calls become pending. */
#define HEAVY_ASKED_POLICY                                                                                   \
    "capability 'asked' { effect = 'read', input = { text = types.string { optional = true } },\n"           \
    "  job = function() return { argv = { '/bin/true' } } end }\n"                                           \
    "ask 'people' { capability = 'asked', approvers = 'people' }\n"

/* Sends a request without waiting for its reply. The second has the capability and one argument, unless
 * `argument` is NULL; the third an action's id. */
void heavy_send(struct client *client, const char *method, struct writer *parameters);
void heavy_send_call(struct client *client, const char *capability, const char *argument, const char *value);
void heavy_send_id(struct client *client, const char *method, const char *id);
/* Reads the next reply, which must be no error, and returns its result. */
const value_t *heavy_receive(struct client *client, struct document *reply);
/* The same for an action, which must have this status. */
const value_t *heavy_receive_action(struct client *client, const char *status, struct document *reply);
void heavy_receive_cancelled(struct client *client);

/* Makes a pending call of `asked`. `text` may be NULL. */
void heavy_ask(struct client *client, const char *text, char id[ACTION_ID_SIZE]);
/* Cancels an action, and waits until it has ended so. */
void heavy_cancel(struct client *client, const char *id);

/* `name` is relative to the daemon's directory. */
void heavy_write_file(const struct daemon *daemon, const char *name, struct span content);
/* The process of a worker, such as "gateway". */
pid_t heavy_find_worker(const struct daemon *daemon, const char *role);
