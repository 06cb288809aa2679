#include "proto/decoder.h"

#include <string.h>

enum status decoder_allocate(const struct decode_request *request, struct tensor *image,
                             struct error *error) {
    if (image->shape[0] == 0 || image->shape[1] == 0)
        return FAIL(error, ST_BAD_IMAGE, "the file holds no image, as a side is 0; check the file");
    TRY(image_check_size(image->shape[1], image->shape[0], request->max_pixels, error));
    return tensor_allocate(image, request->allocator, error);
}

static bool is_gray(const struct palette *palette) {
    for (int i = 0; i < LENGTH(palette->colors); i++) {
        const uint8_t *color = palette->colors[i];
        if (color[0] != color[1] || color[1] != color[2]) return false;
    }
    return true;
}

enum status apply_palette(struct tensor *image, const struct palette *palette,
                          struct allocator *allocator, struct error *error) {
    uint8_t *indices = image->data;
    size_t pixels = tensor_count(image);
    if (is_gray(palette)) {
        for (size_t i = 0; i < pixels; i++) indices[i] = palette->colors[indices[i]][0];
        return ST_OK;
    }
    struct tensor colored = image_layout(DT_UINT8, image_width(image), image_height(image), 3);
    TRY(tensor_allocate(&colored, allocator, error));
    uint8_t *rgb = colored.data;
    for (size_t i = 0; i < pixels; i++) memcpy(rgb + 3 * i, palette->colors[indices[i]], 3);
    tensor_free(image);
    *image = colored;
    return ST_OK;
}

void mix_inks(struct tensor *image) {
    size_t pixels = (size_t)image_width(image) * image_height(image);
    uint8_t *bytes = image->data;
    float *floats = image->data;
    if (image->dtype == DT_UINT8)
        for (size_t i = 0; i < pixels; i++)
            for (size_t c = 0; c < 3; c++)
                bytes[3 * i + c] = (uint8_t)((bytes[4 * i + c] * bytes[4 * i + 3] + 127U) / 255);
    else
        for (size_t i = 0; i < pixels; i++)
            for (size_t c = 0; c < 3; c++)
                floats[3 * i + c] = floats[4 * i + c] * floats[4 * i + 3];
    image->shape[2] = 3;
}
