#include "proto/image/heif_boxes.h"
#include "tests/fuzz/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(heif_kind_of(data, size) == HEIF_NOT_AN_IMAGE || size >= 12);
    struct heif_view view;
    struct error error = {0};
    enum status status =
        heif_read_view(&(struct decode_request){data, size, FUZZ_MAX_PIXELS}, &view, &error);
    if (status == ST_OK)
        REQUIRE(view.orientation >= 1 && view.orientation <= 8);
    else
        require_refusal(status, &error);
    return 0;
}
