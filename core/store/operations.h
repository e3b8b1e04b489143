/* The store's named operations. Each takes a map, writes the fields of another, and is one transaction.
 * Nothing outside this folder knows more about the store than these names and maps. */
#pragma once

#include "rpc/writer.h"
#include "store/database.h"

/* Artifacts are stored in parts of this size. */
#define STORE_PART_SIZE ((size_t)1024 * 1024)

typedef void operation_fn(struct database *database, const value_t *input, struct writer *output);

struct operation {
    const char *name;
    operation_fn *run;
    bool writes;
};

struct transaction_step {
    const struct operation *operation;
    const value_t *input;
    struct writer *output;
};

const struct operation *operation_find(const char *name);

/* Runs all the steps and commits them together, or else none. */
int transaction_run(struct database *database, const struct transaction_step *steps, size_t count,
                    struct error *error);

/* {data}: starts a new epoch, ends as unknown whatever was running, and records the start. -> {recovered} */
operation_fn operation_begin;
/* {kind, data}: appends one record. */
operation_fn operation_note;

/* {id, session, agent, data, request, result?, key?, fingerprint?}: records a decision, and unless it comes
 * with its `result`, claims the key. -> {receipt}, or with nothing recorded, {existing = id} or {conflict} */
operation_fn operation_admit;
/* {id, parts = [{name, part, data}]}: stores artifacts of a running action. */
operation_fn operation_store_parts;
/* {id, data, result, discard_parts?}: records the outcome. -> {receipt} */
operation_fn operation_finish;
/* {id, session} -> the action, or nothing */
operation_fn operation_action;
/* {id, session, name, offset, length} -> {data, eof}, or nothing */
operation_fn operation_artifact;

/* {after?, last?} -> {records}: a page of the chain, from after a record or from the last so many */
operation_fn operation_log;
/* {id} -> {decision, outcome?, request, result?} */
operation_fn operation_show;

/* {name, team, environment, owner?, delegate?, actor} -> {token} */
operation_fn operation_agent_add;
/* {name, actor} -> {token} */
operation_fn operation_agent_rotate;
/* {name, actor} */
operation_fn operation_agent_revoke;
/* -> {agents} */
operation_fn operation_agent_list;
/* {token} -> {agent, team, environment, session}, or nothing */
operation_fn operation_authenticate;
