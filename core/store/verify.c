#include "store/verify.h"

#include "store/evidence.h"

#include <strings.h>

/* The row of an action tells readers which records and payloads are its own, so it is checked as well. */
static int verify_action(struct database *database, const value_t *record, struct verification *verification,
                         struct error *error)
{
    const value_t *data = field(record, "data"), *payloads = field(data, "payloads");
    if (!payloads)
        return 0;
    AUTO_QUERY row =
        query_begin(database, "SELECT number, outcome, payload_key, session FROM actions WHERE id = ?", "t",
                    field_text(data, "action"));
    struct digest key;
    if (!query_next(&row) || !digest_from(&key, query_bytes(&row, 2)))
        return error_set(error, "its action was removed");
    bool is_decision = field_is(record, "kind", "decision");
    if (query_int(&row, is_decision ? 0 : 1) != field_int(record, "seq", 0) ||
        (is_decision && !field_is(data, "session", query_text(&row, 3))))
        return error_set(error, "its action was altered");
    for (size_t i = 0; i < value_count(payloads); i++) {
        const char *name = value_bytes(value_key_at(payloads, i)).data;
        struct digest digest = payload_digest(database, query_int(&row, 0), name, &key);
        if (!span_equal(span_of(digest_hex(&digest).text), value_bytes(value_at(payloads, i))))
            return error_set(error, "its payload %.200s was altered or removed", name);
        verification->payloads++;
    }
    return 0;
}

static int verify_record(struct database *database, const struct query *row,
                         struct verification *verification, struct error *error)
{
    int64_t seq = verification->records + 1;
    struct digest hash = crypto_hash(query_bytes(row, 2));
    AUTO_DOCUMENT record = {0};
    if (query_int(row, 0) != seq)
        return error_set(error, "it was removed");
    if (!digest_equal(&hash, query_bytes(row, 1)) || document_decode(&record, query_bytes(row, 2), error) < 0)
        return error_set(error, "it was altered");
    if (field_int(&record.root, "v", 0) != EVIDENCE_VERSION)
        return error_set(error, "it has a format that this version does not know");
    if (field_int(&record.root, "seq", 0) != seq || !field_is(&record.root, "chain", database->chain))
        return error_set(error, "it belongs in another place");
    if (!span_equal(field_bytes(&record.root, "prev"),
                    seq == 1 ? span_of("") : digest_span(&verification->head)))
        return error_set(error, "it does not follow the record before it; one of the two was rewritten");
    if (verify_action(database, &record.root, verification, error) < 0)
        return -1;
    verification->head = hash;
    verification->records = seq;
    return 0;
}

static int verify_records(struct database *database, struct verification *verification, struct error *error)
{
    bool receipt_found = !verification->receipt;
    AUTO_QUERY rows = query_begin(database, "SELECT seq, hash, record FROM evidence ORDER BY seq", "");
    while (query_next(&rows)) {
        if (verify_record(database, &rows, verification, error) < 0)
            return error_wrap(error, "record %lld", (long long)verification->records + 1);
        receipt_found =
            receipt_found || strcasecmp(verification->receipt, digest_hex(&verification->head).text) == 0;
    }
    AUTO_QUERY beyond = query_begin(database, "SELECT 1 FROM actions WHERE number > ?1 OR outcome > ?1", "i",
                                    verification->records);
    if (query_next(&beyond))
        return error_set(error, "record %lld: it was removed, with all after it",
                         (long long)verification->records + 1);
    return receipt_found
               ? 0
               : error_set(error, "no record has the receipt's hash: the chain was cut or rewritten");
}

int verify_chain(struct database *database, struct verification *verification, struct error *error)
{
    /* One transaction gives one view, while a daemon goes on writing. */
    database_run(database, "BEGIN", "");
    int result = verify_records(database, verification, error);
    database_run(database, "COMMIT", "");
    return database->failed ? error_set(error, "read the store: %.500s", database->error.text) : result;
}
