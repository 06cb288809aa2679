/* OpenCV does not round to bytes between the two axes, so the passes of resize.c would be a level
 * off in many pixels. Its weights have 11 bits, and a row keeps 7 bits of fraction. */
#include "model/preprocess/resize_opencv.h"

#include <math.h>

enum { ONE = 1 << 11, BLOCK = 16 };

struct taps {
    int32_t at[2];
    int16_t weights[2];
};

static int clamp_index(int index, int length) {
    return index < 0 ? 0 : index < length ? index : length - 1;
}

static struct taps taps_of(const struct resize_axis *axis, int index, int source_length) {
    double scale = 1 / (axis->length / axis->extent);
    float place = (float)(axis->start + (axis->first + index + 0.5) * scale - 0.5);
    int before = (int)floorf(place);
    float fraction = place - (float)before;
    return (struct taps){
        {clamp_index(before, source_length), clamp_index(before + 1, source_length)},
        {(int16_t)lrintf((1 - fraction) * ONE), (int16_t)lrintf(fraction * ONE)}};
}

/* Inlined with a constant count of channels, where that is the usual one. */
static inline void scale_pixels(const struct taps *columns, int width, size_t channels,
                                const uint8_t *restrict from, int16_t *restrict to) {
    for (int x = 0; x < width; x++, to += channels) {
        struct taps taps = columns[x];
        const uint8_t *left = from + taps.at[0] * channels;
        const uint8_t *right = from + taps.at[1] * channels;
#pragma GCC unroll 3
        for (size_t c = 0; c < channels; c++)
            to[c] = (int16_t)((left[c] * taps.weights[0] + right[c] * taps.weights[1]) >> 4);
    }
}

struct scaled_rows {
    const struct tensor *image;
    const struct taps *columns;
    int width;
    int16_t *rows[2]; /* an even row of the source, and an odd one */
    int held[2];
};

static const int16_t *scaled_row(struct scaled_rows *scaled, int y) {
    int16_t *row = scaled->rows[y % 2];
    if (scaled->held[y % 2] == y) return row;
    scaled->held[y % 2] = y;
    size_t channels = image_channels(scaled->image);
    const uint8_t *from =
        (const uint8_t *)scaled->image->data + channels * image_width(scaled->image) * y;
    if (channels == 3)
        scale_pixels(scaled->columns, scaled->width, 3, from, row);
    else
        scale_pixels(scaled->columns, scaled->width, channels, from, row);
    return row;
}

static inline uint8_t blend(int16_t upper, int16_t lower, struct taps taps) {
    int16_t above = (int16_t)((upper * taps.weights[0]) >> 16);
    int16_t below = (int16_t)((lower * taps.weights[1]) >> 16);
    return (uint8_t)((int16_t)(above + below + 2) >> 2);
}

/* The compiler makes vectors of a loop whose length it knows. */
static void blend_rows(const int16_t *restrict upper, const int16_t *restrict lower,
                       struct taps taps, size_t samples, uint8_t *restrict to) {
    size_t at = 0;
    for (; at + BLOCK <= samples; at += BLOCK)
        for (size_t i = 0; i < BLOCK; i++) to[at + i] = blend(upper[at + i], lower[at + i], taps);
    for (; at < samples; at++) to[at] = blend(upper[at], lower[at], taps);
}

enum status resize_as_opencv(struct tensor *image, struct resize_axis across,
                             struct resize_axis down, struct allocator *allocator,
                             struct error *error) {
    struct tensor target = image_layout(DT_UINT8, across.count, down.count, image_channels(image));
    TRY(tensor_allocate(&target, allocator, error));
    size_t samples = (size_t)across.count * image_channels(image);
    struct taps *columns = allocator->allocate(allocator, across.count * sizeof *columns +
                                                              2 * samples * sizeof(int16_t));
    if (!columns) {
        tensor_free(&target);
        return FAIL_MEMORY(error);
    }
    for (int x = 0; x < across.count; x++) columns[x] = taps_of(&across, x, image_width(image));
    int16_t *rows = (int16_t *)(columns + across.count);
    struct scaled_rows scaled = {image, columns, across.count, {rows, rows + samples}, {-1, -1}};
    for (int y = 0; y < down.count; y++) {
        struct taps taps = taps_of(&down, y, image_height(image));
        const int16_t *upper = scaled_row(&scaled, taps.at[0]);
        const int16_t *lower = taps.weights[1] ? scaled_row(&scaled, taps.at[1]) : upper;
        blend_rows(upper, lower, taps, samples, (uint8_t *)target.data + y * samples);
    }
    allocator->release(allocator, columns);
    tensor_free(image);
    *image = target;
    return ST_OK;
}
