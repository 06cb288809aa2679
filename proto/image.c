#include "proto/image.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

enum status image_check_size(uint64_t width, uint64_t height, uint64_t max_pixels,
                             struct error *error) {
    if (width <= max_pixels && height <= max_pixels && width * height <= max_pixels) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the image is %" PRIu64 "x%" PRIu64 ", over the limit of %" PRIu64
                " pixels; send a smaller one or raise --max-pixels",
                width, height, max_pixels);
}

static inline void gray_bytes(const uint8_t *restrict rgb, uint8_t *restrict gray, size_t pixels) {
    for (size_t i = 0; i < pixels; i++, rgb += 3)
        gray[i] = (uint8_t)((rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 0x8000U) >> 16);
}

static void gray_floats(const float *rgb, float *gray, size_t pixels) {
    for (size_t i = 0; i < pixels; i++, rgb += 3)
        gray[i] = rgb[0] * 0.299F + rgb[1] * 0.587F + rgb[2] * 0.114F;
}

static inline void triple(const char *gray, char *rgb, size_t pixels, size_t sample_bytes) {
    for (size_t i = 0; i < 3 * pixels; i++)
        memcpy(rgb + i * sample_bytes, gray + i / 3 * sample_bytes, sample_bytes);
}

enum status image_set_channels(struct tensor *image, int channels, struct allocator *allocator,
                               struct error *error) {
    if (image_channels(image) == channels) return ST_OK;
    struct tensor changed =
        image_layout(image->dtype, image_width(image), image_height(image), channels);
    TRY(tensor_allocate(&changed, allocator, error));
    size_t pixels = (size_t)image_width(image) * image_height(image);
    bool bytes = image->dtype == DT_UINT8;
    if (channels == 1 && bytes)
        gray_bytes(image->data, changed.data, pixels);
    else if (channels == 1)
        gray_floats(image->data, changed.data, pixels);
    else if (bytes)
        triple(image->data, changed.data, pixels, 1);
    else
        triple(image->data, changed.data, pixels, sizeof(float));
    tensor_free(image);
    *image = changed;
    return ST_OK;
}

/* Where an upright pixel is stored: origin + x * across + y * down, in pixels. */
struct walk {
    ptrdiff_t origin, across, down;
};

static struct walk walk_for(int orientation, ptrdiff_t width, ptrdiff_t height) {
    ptrdiff_t last_column = width - 1;
    ptrdiff_t last_row = (height - 1) * width;
    switch (orientation) {
    case 2: return (struct walk){last_column, -1, width};
    case 3: return (struct walk){last_row + last_column, -1, -width};
    case 4: return (struct walk){last_row, 1, -width};
    case 5: return (struct walk){0, width, 1};
    case 6: return (struct walk){last_row, -width, 1};
    case 7: return (struct walk){last_row + last_column, -width, -1};
    default: return (struct walk){last_column, width, -1};
    }
}

/* In bands of columns, so that a transposed read stays in cache. */
static inline void gather(const char *stored, struct walk walk, const struct tensor *upright,
                          ptrdiff_t pixel_bytes) {
    enum { BAND = 64 };
    ptrdiff_t width = image_width(upright);
    ptrdiff_t height = image_height(upright);
    char *to = upright->data;
    for (ptrdiff_t first = 0; first < width; first += BAND)
        for (ptrdiff_t y = 0; y < height; y++)
            for (ptrdiff_t x = first; x < first + BAND && x < width; x++)
                memcpy(to + (y * width + x) * pixel_bytes,
                       stored + (walk.origin + x * walk.across + y * walk.down) * pixel_bytes,
                       pixel_bytes);
}

enum status image_orient(struct tensor *image, int orientation, struct allocator *allocator,
                         struct error *error) {
    if (orientation == 1) return ST_OK;
    int width = image_width(image);
    int height = image_height(image);
    bool transposed = orientation >= 5;
    struct tensor upright = image_layout(image->dtype, transposed ? height : width,
                                         transposed ? width : height, image_channels(image));
    TRY(tensor_allocate(&upright, allocator, error));
    struct walk walk = walk_for(orientation, width, height);
    ptrdiff_t pixel_bytes = (ptrdiff_t)dtype_size(image->dtype) * image_channels(image);
    if (pixel_bytes == 1) /* A constant size makes the copy a single move. */
        gather(image->data, walk, &upright, 1);
    else if (pixel_bytes == 3)
        gather(image->data, walk, &upright, 3);
    else
        gather(image->data, walk, &upright, pixel_bytes);
    tensor_free(image);
    *image = upright;
    return ST_OK;
}

enum status image_from_uint16(struct tensor *image, struct allocator *allocator,
                              struct error *error) {
    TRY(tensor_to_float(image, DT_FLOAT32, allocator, error));
    float *samples = image->data;
    size_t count = tensor_count(image);
    for (size_t i = 0; i < count; i++) samples[i] /= 65535.0F;
    return ST_OK;
}
