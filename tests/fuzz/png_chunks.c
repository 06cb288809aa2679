#include "proto/image/png_chunks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct decode_request request = {data, size, .allocator = fuzz_allocator()};
    struct error error = {0};
    int orientation = 0;
    enum status status = png_chunks_orientation(&request, &orientation, &error);
    if (status == ST_OK)
        REQUIRE(orientation >= 1 && orientation <= 8);
    else
        require_refusal(status, &error);
    return 0;
}
