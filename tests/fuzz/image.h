/* What holds for every decoder. */
#ifndef SACCADE_TESTS_FUZZ_IMAGE_H
#define SACCADE_TESTS_FUZZ_IMAGE_H

#include "proto/image/decoder.h"
#include "tests/fuzz/fuzz.h"

enum { FUZZ_MAX_PIXELS = 1 << 14 };

static inline void fuzz_decoder(decode_fn *decode, const uint8_t *data, size_t size) {
    struct decode_request request = {data, size, FUZZ_MAX_PIXELS, fuzz_allocator()};
    struct decoded_image decoded = {0};
    struct error error = {0};
    enum status status = decode(&request, &decoded, &error);
    const struct tensor *image = &decoded.image;
    if (status == ST_OK) {
        REQUIRE(image_channels(image) == 1 || image_channels(image) == 3);
        size_t pixels = tensor_count(image) / image_channels(image);
        REQUIRE(pixels >= 1 && pixels <= FUZZ_MAX_PIXELS);
        bool is_pfm = decode == decode_pnm && data[1] > '6'; /* Its floats may be anything. */
        for (size_t i = 0; image->dtype != DT_UINT8 && !is_pfm && i < tensor_count(image); i++)
            REQUIRE(tensor_value(image, i) >= 0 && tensor_value(image, i) <= 1);
    } else {
        require_refusal(status, &error);
    }
    tensor_free(&decoded.image);
}

#endif
