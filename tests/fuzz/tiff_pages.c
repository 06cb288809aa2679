#include "proto/image/tiff_pages.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct tiff_pages pages = tiff_find_pages(data, size);
    REQUIRE(pages.count >= 1 && pages.first.offset <= size);
    return 0;
}
