/* Pixels in memory, and the changes that need no resampling. */
#ifndef SACCADE_PROTO_IMAGE_IMAGE_H
#define SACCADE_PROTO_IMAGE_IMAGE_H

#include "proto/core/tensor.h"

/* An image is a tensor of shape [height, width, channels] that holds uint8 in 0..255 or float32
 * in 0..1. It is gray or RGB, or has the bands that a model takes. The functions that change one
 * leave it as it was if they fail. */
static inline struct tensor image_layout(enum dtype dtype, int64_t width, int64_t height,
                                         int channels) {
    return (struct tensor){.dtype = dtype, .rank = 3, .shape = {height, width, channels}};
}

static inline int image_height(const struct tensor *image) {
    return (int)image->shape[0];
}

static inline int image_width(const struct tensor *image) {
    return (int)image->shape[1];
}

static inline int image_channels(const struct tensor *image) {
    return (int)image->shape[2];
}

/* Any other number of channels are bands. */
static inline bool is_gray_or_rgb(int64_t channels) {
    return channels == 1 || channels == 3;
}

/* ST_TOO_MANY_PIXELS past the limit, which must be below 2^31. Call it before taking memory. */
enum status image_check_size(uint64_t width, uint64_t height, uint64_t max_pixels,
                             struct error *error);

/* The end of such a refusal: to raise the limit, if it can be raised that far. */
const char *image_limit_advice(uint64_t width, uint64_t height);

/* To gray (1) as Pillow's convert("L") does it, or to RGB (3). Bands can only become RGB, to be
 * shown: the first three, or the first of two. */
enum status image_set_channels(struct tensor *image, int channels, struct allocator *allocator,
                               struct error *error);

/* Drops the last channel, in place. */
void image_drop_alpha(struct tensor *image);

/* Where an upright pixel is stored: origin + x * across + y * down, in pixels. */
struct walk {
    ptrdiff_t origin, across, down;
};

/* For an image of that size as stored, with that EXIF orientation. */
struct walk image_walk(int orientation, ptrdiff_t width, ptrdiff_t height);

/* Turns an image that was stored with this EXIF orientation (1 to 8) upright. */
enum status image_orient(struct tensor *image, int orientation, struct allocator *allocator,
                         struct error *error);

/* Replaces uint16 samples with float32 in 0..1. */
enum status image_from_uint16(struct tensor *image, struct allocator *allocator,
                              struct error *error);

#endif
