#include "proto/image/gif_frames.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { LEAST_FRAME_BYTES = 11 };
    REQUIRE((size_t)gif_count_frames(data, size) <= size / LEAST_FRAME_BYTES);
    return 0;
}
