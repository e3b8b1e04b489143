/* What a guest sends. */
#include "fuzz.h"

#include "protocol/guest_frames.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct guest_frame frame;
    struct error error;
    while (guest_frame_take(&input, &frame, &error) > 0) {
        int ending = guest_frame_ending(&frame, &error);
        if (frame.data.size > GUEST_FRAME_SIZE || ending > GUEST_LACKED_MEMORY ||
            (ending < 0 && strchr(error.text, '\033')))
            abort();
    }
    return 0;
}
