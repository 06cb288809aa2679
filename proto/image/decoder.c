#include "proto/image/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum status decoder_check_size(const struct decode_request *request, uint64_t width,
                               uint64_t height, struct error *error) {
    const struct decode_use *use = request->use;
    if (!width || !height)
        return FAIL(error, ST_BAD_IMAGE, "the file holds no image, as a side is 0; check the file");
    TRY(image_check_size(width, height, request->max_pixels, error));
    return use ? use->check_size(use->context, (int)width, (int)height, error) : ST_OK;
}

enum status decoder_read_rows(const struct decode_request *request, struct row_source rows,
                              struct decoded_image *decoded, struct error *error) {
    const struct decode_use *use = request->use;
    if (use) TRY(use->scale(use->context, rows, decoded, error));
    if (decoded->scaled_from.width) return ST_OK;
    TRY(tensor_allocate(&decoded->image, request->allocator, error));
    return rows.read(rows.context, &decoded->image);
}

enum status decoder_allocate(const struct decode_request *request, struct tensor *image,
                             struct error *error) {
    TRY(decoder_check_size(request, image->shape[1], image->shape[0], error));
    return tensor_allocate(image, request->allocator, error);
}

enum status decoder_reserve(const struct decode_request *request, uint64_t bytes,
                            struct error *error) {
    struct allocator *allocator = request->allocator;
    if (!request->reserved_bytes || !allocator || !allocator->reserve) return ST_OK;
    if (!allocator->reserve(allocator, bytes)) return FAIL_MEMORY(error);
    *request->reserved_bytes += bytes;
    return ST_OK;
}

enum status decoder_check_painted(const struct decode_request *request, const struct tensor *image,
                                  uint64_t painted_pixels, struct error *error) {
    enum { FREE_PIXELS = 4096 * 4096 };
    uint64_t width = image->shape[1];
    uint64_t height = image->shape[0];
    TRY(image_check_size(width, height, request->max_pixels, error));
    if (width * height <= 4 * painted_pixels + FREE_PIXELS) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the image is %" PRIu64 "x%" PRIu64 ", but the file paints only %" PRIu64
                " of its pixels; crop it, or save it as a PNG",
                width, height, painted_pixels);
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

void divide_by_alpha(struct tensor *image, enum clear_pixels clear) {
    size_t pixels = (size_t)image_width(image) * image_height(image);
    size_t colors = image_channels(image) - 1;
    bool bytes = image->dtype == DT_UINT8;
    double white = bytes ? 255 : 1;
    for (size_t i = 0; i < pixels; i++) {
        double alpha = tensor_value(image, (colors + 1) * i + colors);
        for (size_t c = 0; c < colors; c++) {
            double color = tensor_value(image, (colors + 1) * i + c);
            if (alpha > 0)
                color = color * white / alpha;
            else if (clear == CLEAR_IS_BLACK)
                color = 0;
            tensor_set_value(image, colors * i + c, bytes ? fmin(floor(color), white) : color);
        }
    }
    image->shape[2]--;
}
