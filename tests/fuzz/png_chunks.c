#include "proto/image/png_chunks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct decode_request request = {data, size, .allocator = fuzz_allocator()};
    struct error error = {0};
    struct decoded_image decoded = {0};
    enum status status = png_chunks_read(&request, &decoded, &error);
    if (status == ST_OK)
        REQUIRE(decoded.orientation >= 1 && decoded.orientation <= 8 && decoded.frames >= 1);
    else
        require_refusal(status, &error);
    return 0;
}
