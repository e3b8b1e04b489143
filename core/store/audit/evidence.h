/* The evidence chain. docs/evidence.md gives the formats. */
#pragma once

#include "crypto/crypto.h"
#include "evidence/record.h"
#include "rpc/writer.h"
#include "store/engine/database.h"

#define EVIDENCE_NO_ACTION "there is no action with this id; `lunette log` lists them"

/* Appends a record whose `data` is an encoded map, and returns its number. */
int64_t evidence_append(struct database *database, const char *kind, struct span data);

/* The number of the last record, or 0. */
int64_t evidence_head(struct database *database);
int64_t evidence_time(struct database *database, int64_t seq);
/* Fails the operation over a record that is missing or damaged. */
void evidence_fail_at(struct database *database, int64_t seq);

/* Begins the data of an action's record with its id and an encoded map of fields, and leaves it open. */
void evidence_begin_data(struct writer *data, const char *action, struct span fields);
struct store_receipt evidence_receipt(struct database *database, int64_t seq);

/* Writes a record as people read it: its own fields, with its hash. */
void evidence_write_record(struct database *database, int64_t seq, struct writer *writer);
