/* Whatever the scan accepts, the decoder takes, and writing it again gives an equal value. */
#include "fuzz.h"

#include "rpc/scan.h"
#include "rpc/writer.h"

static void check_terminators(const value_t *value)
{
    REQUIRE(value_bytes(value).data[value_bytes(value).size] == '\0');
    for (size_t i = 0; i < value_count(value); i++) {
        check_terminators(value_key_at(value, i));
        check_terminators(value_at(value, i));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct scan scan = {0};
    struct error error;
    AUTO_DOCUMENT first = {0};
    AUTO_DOCUMENT second = {0};
    AUTO_WRITER written = {0};
    AUTO_WRITER again = {0};
    if (scan_continue(&scan, input, (struct scan_limits){.bytes = 65536, .values = 4096}, &error) !=
        SCAN_COMPLETE)
        return 0;
    REQUIRE(document_decode(&first, span_slice(input, 0, scan.offset), &error) == 0);
    check_terminators(&first.root);
    if (value_check(&first.root, &error) < 0)
        return 0;
    write_value(&written, &first.root);
    writer_decode(&written, &second);
    write_value(&again, &second.root);
    REQUIRE(span_equal(writer_finish(&written), writer_finish(&again)));
    return 0;
}
