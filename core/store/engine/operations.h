/* The store's named operations. Each takes a map, writes the fields of another, and is one transaction.
 * Nothing outside this folder knows more about the store than these names and maps. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Artifacts are stored in parts of this size. */
#define STORE_PART_SIZE ((size_t)1024 * 1024)
/* A failure for want of room holds this, also when it is SQLite's. */
#define STORE_FULL " full"
#define STORE_NO_PERSON "the user's token is not valid; it may have been revoked or replaced"

/* In milliseconds, for the counts of durations. It ends with 0. */
extern const int64_t store_duration_bounds[];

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

/* Runs one operation on what the writer holds. `result` may be NULL. */
int transaction_run_one(struct database *database, const char *name, struct writer *input,
                        struct document *result, struct error *error);

/* {data, max_store}: starts a new epoch, ends as unknown whatever was running, and records the start. ->
 * {recovered, pseudonym_key} */
operation_fn operation_begin;
/* {kind, data}: appends one record. */
operation_fn operation_note;

/* {id, session, agent, data, request, result?, key?, fingerprint?, quotas?, heeds_stops?, pending?,
 * standing?, labels?, workflow?, parent?}: records a decision. Unless it comes with its `result`, it claims
 * the key, and charges the quotas or begins to wait.
 * -> {receipt, approved?}; or with nothing recorded, {existing = id}, {conflict}, {outdated, standing},
 * {stopped}, {overloaded} or {exceeded, retry_after?, used} */
operation_fn operation_admit;
/* {id, parts = [{name, part, data}]}: stores artifacts of a running action. */
operation_fn operation_store_parts;
/* {id, data, result, network?, change?, proposal?, unrecorded?, discard_parts?, session?, labels?}: records
 * the outcome.
 * -> {receipt} */
operation_fn operation_finish;
/* {id}: ends an action as unknown, if it is still running. */
operation_fn operation_abandon;
/* {id, session} -> the action, or nothing */
operation_fn operation_action;
/* {id, session, name, offset, length} -> {data, eof}, or nothing */
operation_fn operation_artifact;

/* {a filter, after?, before?, backwards?, limit?, exports?, payloads?} -> {records, head, next?}: a page of
 * the chain. `next` is the `after`, or backwards the `before`, of the following page. */
operation_fn operation_log;
/* The same -> {actions, head, next?} */
operation_fn operation_history;
/* {id} -> {decision, outcome?, request, result?, network?, leases, approvals, status?, erasure?, checkpoint?}
 */
operation_fn operation_show;
/* {id, bare?} -> its receipt */
operation_fn operation_receipt;

/* -> {head, draft?, follows}: the next checkpoint, to be signed, and the hash that the one before it has */
operation_fn operation_checkpoint_draft;
/* A signed one -> {last} */
operation_fn operation_checkpoint_put;
/* {after?} -> {checkpoints, signed, unsigned}: a page, or the latest */
operation_fn operation_checkpoint_list;
/* {id or before, after?, dry_run?, actor} -> {erased, bytes, in_use, next?} */
operation_fn operation_prune;
/* {retain_ms}: erases and indexes a little. -> {has_more} */
operation_fn operation_upkeep;
/* -> {head, signed, bytes, full?} */
operation_fn operation_condition;
/* Brings the counts up to date. */
operation_fn operation_tally;
/* {from?, step?} -> {periods = [{time, counts}], pending}; without a step, one period for all time */
operation_fn operation_counts;
/* {collector, limit} -> {items, chain, sent, records, checkpoints}: what is next, and the cursors after it */
operation_fn operation_shipment_take;
/* {collector, records, checkpoints} */
operation_fn operation_shipment_settle;
/* {act, image?, name?, with_keys?, actor}: records what an administrator has done outside the store. */
operation_fn operation_act;
/* {records, actor}: records a restore, and ends as unknown all that had not ended. -> {ended} */
operation_fn operation_restore;

/* {data, bundle}: stores a revision, and records that it is in force. */
operation_fn operation_put_policy;
/* -> {revisions}: the record of each one's latest load, newest first */
operation_fn operation_policy_list;
/* {revision?, previous?} -> {bundle}: by the start of its hash; or the latest, or the one before that */
operation_fn operation_policy_get;
/* -> when each capability's latest job was admitted */
operation_fn operation_policy_usage;
/* {last?} -> {from, to, count}: the numbers of all decisions, or of the last so many */
operation_fn operation_decision_range;
/* {from?, to?} -> {decisions = [{record, request?}], to}: a page, newest first, and where the next ends */
operation_fn operation_decisions;

/* {name, team, environment, owner?, delegate?, actor} -> {token} */
operation_fn operation_agent_add;
/* {name, actor} -> {token} */
operation_fn operation_agent_rotate;
/* {name, actor} */
operation_fn operation_agent_revoke;
/* -> {agents} */
operation_fn operation_agent_list;
/* {token} -> {agent, team, environment, session, family?, on_behalf_of?}, or nothing */
operation_fn operation_authenticate;

/* -> {public_key}, or nothing before the first */
operation_fn operation_sealing_key;
/* {public_key, actor}: from now on only secrets that are sealed to this key are taken */
operation_fn operation_sealing_use;
/* {prefix, after} -> {stale = [{place, label, sealed, is_secret}]}: a page of what is sealed to other keys */
operation_fn operation_sealing_stale;
/* {replacements = [{place, sealed, fresh}]}: leaves alone what has changed meanwhile */
operation_fn operation_sealing_replace;
/* {name, environment, sealed, actor} -> {replaced} */
operation_fn operation_secret_set;
/* {name, environment, actor} */
operation_fn operation_secret_delete;
/* {environment?} -> {secrets} */
operation_fn operation_secret_list;
/* {environment, names, needs_room} -> {sealed = [{name, sealed}], is_full} */
operation_fn operation_secrets_sealed;
/* {id, position, data, order?, sealed?}: records what was minted for an action */
operation_fn operation_lease_put;
/* -> {open, due = [{order, sealed}]}: how many are open, and a few whose action has ended */
operation_fn operation_leases_due;
/* {id, position, failure?}: records an attempt to revoke */
operation_fn operation_lease_settle;
/* -> {leases}: those that are open */
operation_fn operation_lease_list;

/* {name, groups, actor} -> {token} */
operation_fn operation_user_add;
/* {name, actor} -> {token} */
operation_fn operation_user_rotate;
/* {name, actor} */
operation_fn operation_user_revoke;
/* -> {users} */
operation_fn operation_user_list;
/* {token or token_hash} -> {user, groups, latest} */
operation_fn operation_person;
/* Ends what has expired. -> {expired, next_expiry, approved = [{id, terms, call, asks}]} */
operation_fn operation_approvals_sweep;
/* {id, agent, session, digest, asks, quotas?, data} or {id, ending}: admits an approved action, once.
 * -> {receipt}; {existing} if it has ended; or with nothing recorded, {stale}, {outdated, standing},
 * {stopped} or {exceeded} */
operation_fn operation_approval_admit;
/* {id, session}: cancels an action, if it is still waiting */
operation_fn operation_approval_withdraw;
/* {token or actor, id?, after?} -> {approvals}: a page of what waits for that person */
operation_fn operation_approvals_list;
/* {token, id, decision, reason?, for?} -> {state, asks?} */
operation_fn operation_approval_vote;
/* {token or actor} -> {remembered} */
operation_fn operation_remembered_list;
/* {token or actor, id} */
operation_fn operation_remembered_forget;
/* {id, first, orders}: stores notices; from position 0 those of a pending action, and else of an alert */
operation_fn operation_notices_put;
/* {most} -> {orders, any_left}: those that are due; none is due again until it is settled */
operation_fn operation_notices_take;
/* {id, position, notifier, failure?}: records an attempt */
operation_fn operation_notice_settle;
/* {kind, name?, actor} -> {stops}: throws the stop switch, and ends what is pending */
operation_fn operation_halt;
/* {kind, name?, actor} -> {was_stopped, stops} */
operation_fn operation_resume;
/* -> {stops} */
operation_fn operation_stop_list;
/* {session, ids} -> by id, what rules may know of each of the session's ended actions */
operation_fn operation_references;
/* {id} -> {change}: its stored bytes */
operation_fn operation_change;
/* {id} -> {job, workspaces, change, change_digest, environment}, of an action that can be rolled back */
operation_fn operation_applied;

/* {session, capabilities?, ttl?, on_behalf_of?}, or {agent, actor} for a run -> {session, token, expires} or
 * {refusal} */
operation_fn operation_session_open;
/* {id, and the asking session or an actor} -> {ended_sessions}, {refusal}, or nothing */
operation_fn operation_session_close;
/* {agent?} -> {sessions} */
operation_fn operation_session_list;
/* {session} -> {standing}, or nothing */
operation_fn operation_standing;
/* Ends a page of expired sessions and memories. -> {ended_sessions, next, has_erased} */
operation_fn operation_expire;
/* {the caller, memory} -> {result, is_full?, has_erased, standing} or {stopped} */
operation_fn operation_memory;
/* -> {ids} of those under way */
operation_fn operation_workflow_list;
/* {id} -> {workflow, steps}, or nothing once it has ended */
operation_fn operation_workflow_get;
/* {id, status, code?, message?} */
operation_fn operation_workflow_end;
/* {id, the caller, alerts} -> {raised, stopped_sessions} */
operation_fn operation_alerts_count;
