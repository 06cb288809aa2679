#include "proto/image/heif_boxes.h"
#include "tests/fuzz/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(heif_kind_of(data, size) == HEIF_NOT_AN_IMAGE || size >= 12);
    struct decode_request request = {data, size, FUZZ_MAX_PIXELS, fuzz_allocator()};
    struct heif_survey survey;
    struct error error = {0};
    enum status status = heif_survey(&request, &survey, &error);
    if (status != ST_OK) {
        require_refusal(status, &error);
        return 0;
    }
    REQUIRE(survey.view.orientation >= 1 && survey.view.orientation <= 8 && survey.frames >= 1);
    REQUIRE(survey.cost.coded_pixels <= survey.cost.largest_pixels);
    REQUIRE(survey.cost.largest_pixels <= (uint64_t)256 * FUZZ_MAX_PIXELS);
    return 0;
}
