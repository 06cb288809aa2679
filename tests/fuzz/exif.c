#include "proto/image/exif.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int orientation = exif_orientation(data, size);
    REQUIRE(orientation >= 1 && orientation <= 8);
    /* A block that is cut short may lose its tag, but never gains another. */
    int of_half = exif_orientation(data, size / 2);
    REQUIRE(of_half == orientation || of_half == 1);
    return 0;
}
