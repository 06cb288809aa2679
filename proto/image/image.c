#include "proto/image/image.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

const char *image_limit_advice(uint64_t width, uint64_t height) {
    bool can_raise = width <= INT32_MAX && height <= INT32_MAX && width * height <= INT32_MAX;
    return can_raise ? " or raise --max-pixels" : "";
}

enum status image_check_size(uint64_t width, uint64_t height, uint64_t max_pixels,
                             struct error *error) {
    if (width <= max_pixels && height <= max_pixels && width * height <= max_pixels) return ST_OK;
    return FAIL(error, ST_TOO_MANY_PIXELS,
                "the image is %" PRIu64 "x%" PRIu64 ", over the limit of %" PRIu64
                " pixels; send a smaller one%s",
                width, height, max_pixels, image_limit_advice(width, height));
}

static inline void gray_bytes(const uint8_t *restrict rgb, uint8_t *restrict gray, size_t pixels) {
    for (size_t i = 0; i < pixels; i++, rgb += 3)
        gray[i] = (uint8_t)((rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 0x8000U) >> 16);
}

static void gray_floats(const float *rgb, float *gray, size_t pixels) {
    for (size_t i = 0; i < pixels; i++, rgb += 3)
        gray[i] = rgb[0] * 0.299F + rgb[1] * 0.587F + rgb[2] * 0.114F;
}

static inline void triple(const char *restrict gray, char *restrict rgb, size_t pixels,
                          size_t sample_bytes) {
    for (size_t i = 0; i < pixels; i++)
        for (size_t c = 0; c < 3; c++)
            memcpy(rgb + (3 * i + c) * sample_bytes, gray + i * sample_bytes, sample_bytes);
}

static inline void change_bytes(const void *from, void *to, size_t pixels, int channels) {
    if (channels == 1)
        gray_bytes(from, to, pixels);
    else
        triple(from, to, pixels, 1);
}

#ifdef __x86_64__
/* The same loops run twice as fast once the compiler may shuffle bytes. */
__attribute__((target("avx2"), flatten)) static void
change_bytes_avx2(const void *from, void *to, size_t pixels, int channels) {
    change_bytes(from, to, pixels, channels);
}
#endif

static void show_bands(const struct tensor *image, const struct tensor *rgb, size_t pixels) {
    size_t bands = image_channels(image);
    for (size_t i = 0; i < pixels; i++)
        for (size_t c = 0; c < 3; c++)
            tensor_set_value(rgb, 3 * i + c, tensor_value(image, bands * i + (bands > 3 ? c : 0)));
}

static void change_channels(const struct tensor *image, const struct tensor *changed) {
    size_t pixels = (size_t)image_width(image) * image_height(image);
    int channels = image_channels(changed);
    if (!is_gray_or_rgb(image_channels(image)))
        show_bands(image, changed, pixels);
    else if (image->dtype != DT_UINT8 && channels == 1)
        gray_floats(image->data, changed->data, pixels);
    else if (image->dtype != DT_UINT8)
        triple(image->data, changed->data, pixels, sizeof(float));
#ifdef __x86_64__
    else if (__builtin_cpu_supports("avx2"))
        change_bytes_avx2(image->data, changed->data, pixels, channels);
#endif
    else
        change_bytes(image->data, changed->data, pixels, channels);
}

enum status image_set_channels(struct tensor *image, int channels, struct allocator *allocator,
                               struct error *error) {
    if (image_channels(image) == channels) return ST_OK;
    struct tensor changed =
        image_layout(image->dtype, image_width(image), image_height(image), channels);
    TRY(tensor_allocate(&changed, allocator, error));
    change_channels(image, &changed);
    tensor_free(image);
    *image = changed;
    return ST_OK;
}

void image_drop_alpha(struct tensor *image) {
    size_t pixels = (size_t)image_width(image) * image_height(image);
    size_t stored_bytes = dtype_size(image->dtype) * image_channels(image);
    size_t kept_bytes = stored_bytes - dtype_size(image->dtype);
    char *samples = image->data;
    for (size_t i = 0; i < pixels; i++)
        memmove(samples + i * kept_bytes, samples + i * stored_bytes, kept_bytes);
    image->shape[2]--;
}

struct walk image_walk(int orientation, ptrdiff_t width, ptrdiff_t height) {
    ptrdiff_t last_column = width - 1;
    ptrdiff_t last_row = (height - 1) * width;
    switch (orientation) {
    case 1: return (struct walk){0, 1, width};
    case 2: return (struct walk){last_column, -1, width};
    case 3: return (struct walk){last_row + last_column, -1, -width};
    case 4: return (struct walk){last_row, 1, -width};
    case 5: return (struct walk){0, width, 1};
    case 6: return (struct walk){last_row, -width, 1};
    case 7: return (struct walk){last_row + last_column, -width, -1};
    default: return (struct walk){last_column, width, -1};
    }
}

static inline void gather_run(const char *restrict from, ptrdiff_t step, char *restrict to,
                              ptrdiff_t pixels, ptrdiff_t pixel_bytes) {
    for (ptrdiff_t x = 0; x < pixels; x++)
        memcpy(to + x * pixel_bytes, from + x * step * pixel_bytes, pixel_bytes);
}

/* A transposition goes tile by tile, so that both images' lines stay in cache. */
static inline void gather(const char *stored, struct walk walk, const struct tensor *upright,
                          ptrdiff_t pixel_bytes) {
    enum { TILE = 64 };
    ptrdiff_t width = image_width(upright);
    ptrdiff_t height = image_height(upright);
    ptrdiff_t run = walk.across == 1 || walk.across == -1 ? width : TILE;
    char *to = upright->data;
    for (ptrdiff_t top = 0; top < height; top += TILE)
        for (ptrdiff_t x = 0; x < width; x += run)
            for (ptrdiff_t y = top; y < top + TILE && y < height; y++)
                gather_run(stored + (walk.origin + x * walk.across + y * walk.down) * pixel_bytes,
                           walk.across, to + (y * width + x) * pixel_bytes,
                           width - x < run ? width - x : run, pixel_bytes);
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
    struct walk walk = image_walk(orientation, width, height);
    /* A constant size turns each pixel's copy into plain moves. */
    ptrdiff_t pixel_bytes = (ptrdiff_t)dtype_size(image->dtype) * image_channels(image);
    switch (pixel_bytes) {
    case 1: gather(image->data, walk, &upright, 1); break;
    case 3: gather(image->data, walk, &upright, 3); break;
    case 4: gather(image->data, walk, &upright, 4); break;
    case 12: gather(image->data, walk, &upright, 12); break;
    default: gather(image->data, walk, &upright, pixel_bytes);
    }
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
