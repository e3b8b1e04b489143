/* Receipts and their checkpoints. The input is one; and then it is a record, and is signed, so that what lies
 * behind the signature is reached too. */
#include "fuzz.h"

#include "crypto/base64.h"
#include "evidence/receipt.h"
#include "rpc/json.h"

static const struct digest secret;

static bool verifies(const value_t *receipt, const struct public_keys *trusted)
{
    AUTO_WRITER shown = {0};
    AUTO_DOCUMENT decoded = {0};
    struct error error;
    if (receipt_verify(receipt, trusted, &shown, &error) < 0)
        return false;
    writer_decode(&shown, &decoded);
    return true;
}

static void put_base64(struct writer *writer, const char *key, struct span bytes)
{
    AUTO_BUFFER text = {0};
    base64_encode(&text, bytes);
    put_string(writer, key, buffer_span(&text));
}

static void write_signed(struct span record, const value_t *more, struct writer *receipt)
{
    struct digest hash = crypto_hash(record);
    struct checkpoint checkpoint = {"0123456789abcdef0123456789abcdef", 1, 1, .hash = hash, .root = hash};
    checkpoint_sign(&checkpoint, &secret);
    write_map(receipt);
    put_text(receipt, "kind", "receipt");
    put_int(receipt, "v", RECEIPT_FORMAT);
    put_fields(receipt, more, "action", "payloads", "payload_key", NULL);
    put_array(receipt, "records");
    write_map(receipt);
    put_int(receipt, "seq", 1);
    put_base64(receipt, "record", record);
    put_array(receipt, "path");
    write_end(receipt);
    write_text(receipt, "checkpoint");
    checkpoint_write(&checkpoint, receipt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct public_keys trusted;
    struct span input = {(const char *)data, size};
    AUTO_DOCUMENT given = {0};
    AUTO_DOCUMENT receipt = {0};
    AUTO_WRITER written = {0};
    struct error error;
    if (trusted.count == 0)
        trusted.keys[trusted.count++] = signature_public_key(&secret);
    if (json_to_document(input, &given, &error) == 0) {
        REQUIRE(!verifies(&given.root, &trusted));
    } else if (document_decode(&given, input, &error) == 0 && value_depth(&given.root) < SCAN_MAX_DEPTH) {
        write_signed(input, &given.root, &written);
        writer_decode(&written, &receipt);
        REQUIRE(!verifies(&receipt.root, &trusted) || field_is(&given.root, "kind", "decision"));
    }
    return 0;
}
