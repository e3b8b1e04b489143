#include "store/audit/evidence.h"

#include "base/clock.h"

/* Generously, for the rows and indexes that go with it. */
static void spend_room(struct database *database, struct span written)
{
    database->room -= 4 * (int64_t)written.size;
}

int64_t evidence_append(struct database *database, const char *kind, struct span data)
{
    AUTO_WRITER record = {0};
    AUTO_QUERY last = query_begin(database, "SELECT seq, hash FROM evidence ORDER BY seq DESC LIMIT 1", "");
    bool follows = query_next(&last);
    int64_t seq = follows ? query_int(&last, 0) + 1 : 1;
    write_map(&record);
    put_int(&record, "v", EVIDENCE_VERSION);
    put_text(&record, "chain", database->chain);
    put_int(&record, "seq", seq);
    put_binary(&record, "prev", follows ? query_bytes(&last, 1) : span_of(""));
    put_int(&record, "time", clock_wall_ms());
    put_text(&record, "kind", kind);
    put_encoded(&record, "data", data);
    query_end(&last);
    struct span bytes = writer_finish(&record);
    struct digest hash = crypto_hash(bytes);
    database_run(database, "INSERT INTO evidence VALUES (?, ?, ?)", "ibb", seq, digest_span(&hash), bytes);
    spend_room(database, bytes);
    return seq;
}

int64_t evidence_head(struct database *database)
{
    AUTO_QUERY last = query_begin(database, "SELECT max(seq) FROM evidence", "");
    return query_next(&last) ? query_int(&last, 0) : 0;
}

void evidence_fail_at(struct database *database, int64_t seq)
{
    database_fail(database, "record %lld is missing or damaged; run `lunette audit verify`", (long long)seq);
}

int64_t evidence_time(struct database *database, int64_t seq)
{
    AUTO_QUERY row = query_begin(database, "SELECT record FROM evidence WHERE seq = ?", "i", seq);
    AUTO_DOCUMENT record = {0};
    struct error ignored;
    if (!query_next(&row) || document_decode(&record, query_bytes(&row, 0), &ignored) < 0)
        evidence_fail_at(database, seq);
    return field_int(&record.root, "time", 0);
}

static void put_hash(struct writer *writer, struct span bytes)
{
    struct digest hash;
    if (digest_from(&hash, bytes))
        put_text(writer, "hash", digest_hex(&hash).text);
}

void evidence_put_receipt(struct database *database, int64_t seq, struct writer *writer)
{
    AUTO_QUERY record = query_begin(database, "SELECT hash FROM evidence WHERE seq = ?", "i", seq);
    if (!query_next(&record))
        return;
    put_map(writer, "receipt");
    put_text(writer, "chain", database->chain);
    put_int(writer, "seq", seq);
    put_hash(writer, query_bytes(&record, 0));
    write_end(writer);
}

void evidence_write_record(struct database *database, int64_t seq, struct writer *writer)
{
    AUTO_QUERY row = query_begin(database, "SELECT hash, record FROM evidence WHERE seq = ?", "i", seq);
    AUTO_DOCUMENT record = {0};
    struct error error;
    if (!query_next(&row) || document_decode(&record, query_bytes(&row, 1), &error) < 0) {
        evidence_fail_at(database, seq);
        return;
    }
    write_map(writer);
    record_put(writer, &record.root, query_bytes(&row, 1));
    write_end(writer);
}

void payload_put(struct database *database, int64_t action, const char *name, int64_t part, struct span data)
{
    database_run(database, "INSERT INTO payloads VALUES (?, ?, ?, ?)", "itib", action, name, part, data);
    spend_room(database, data);
}

void payload_get(struct database *database, int64_t action, const char *name, struct document *document)
{
    AUTO_QUERY payload =
        query_begin(database, "SELECT data FROM payloads WHERE action = ? AND name = ?", "it", action, name);
    struct error error;
    if (query_next(&payload) && document_decode(document, query_bytes(&payload, 0), &error) < 0)
        database_fail(database, "a payload is damaged; run `lunette audit verify`");
}

struct digest payload_digest(struct database *database, int64_t action, const char *name,
                             const struct digest *key)
{
    AUTO_QUERY parts =
        query_begin(database, "SELECT data FROM payloads WHERE action = ? AND name = ? ORDER BY part", "it",
                    action, name);
    struct crypto_mac *mac = crypto_mac_begin(key);
    while (query_next(&parts))
        crypto_mac_add(mac, query_bytes(&parts, 0));
    return crypto_mac_end(mac);
}
