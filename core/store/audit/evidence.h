/* The evidence chain, and the payloads that lie beside it. docs/evidence.md gives the formats. */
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

/* Puts the receipt for a record into the open map. */
void evidence_put_receipt(struct database *database, int64_t seq, struct writer *writer);

/* Writes a record as people read it: its own fields, with its hash. */
void evidence_write_record(struct database *database, int64_t seq, struct writer *writer);

void payload_put(struct database *database, int64_t action, const char *name, int64_t part, struct span data);
/* Decodes a payload of one part. An erased one leaves the document nil. */
void payload_get(struct database *database, int64_t action, const char *name, struct document *document);

/* The digest is keyed, so that once the key is erased it says nothing about the content. */
struct digest payload_digest(struct database *database, int64_t action, const char *name,
                             const struct digest *key);
