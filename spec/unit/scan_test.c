#include "unit.h"

#include "rpc/scan.h"

/* Whatever the scan accepts, msgpack-c must decode, to the same length; however the bytes arrive. */
TEST(the_scan_agrees_with_the_decoder_on_random_bytes)
{
    static const unsigned char likely[] = {0,    1,    2,    0x81, 0x91, 0x92, 0xa1, 0xc1,
                                           0xc4, 0xc7, 0xcd, 0xd4, 0xd9, 0xdc, 0xdf};
    const struct scan_limits limits = {.bytes = 64, .values = 64};
    size_t accepted = 0;
    for (int round = 0; round < 100000; round++) {
        char bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(unit_random(8) ? likely[unit_random(sizeof likely)] : unit_random(256));
        struct error error;
        struct scan whole = {0}, piecewise = {0};
        enum scan_result found = scan_continue(&whole, (struct span){bytes, sizeof bytes}, limits, &error);
        enum scan_result stepped = SCAN_NEEDS_MORE;
        for (size_t size = 0; size <= sizeof bytes && stepped == SCAN_NEEDS_MORE; size++)
            stepped = scan_continue(&piecewise, (struct span){bytes, size}, limits, &error);
        CHECK(found == stepped);
        if (found != SCAN_COMPLETE)
            continue;
        AUTO_DOCUMENT document = {0};
        CHECK(whole.offset == piecewise.offset);
        CHECK(document_decode(&document, (struct span){bytes, whole.offset}, &error) == 0);
        accepted++;
    }
    CHECK(accepted > 10000);
}
