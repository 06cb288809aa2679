#include "proto/image/jpeg_baseline.h"
#include "proto/image/decode.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct baseline_jpeg jpeg;
    if (!jpeg_read_baseline((struct slice){(const char *)data, size}, &jpeg)) return 0;
    REQUIRE(jpeg.file.size <= size);
    if (!jpeg_scan_is_whole(jpeg.file)) return 0;
    /* A file that a GPU may answer for is one that the CPU would have answered for alike. */
    struct decode_request request = {data, size, INT32_MAX, fuzz_allocator()};
    struct decoded_image decoded = {0};
    struct error error;
    REQUIRE(decode_image(&request, &decoded, &error) == ST_OK);
    REQUIRE(image_width(&decoded.image) == jpeg.width &&
            image_height(&decoded.image) == jpeg.height && decoded.orientation == jpeg.orientation);
    tensor_free(&decoded.image);
    return 0;
}
