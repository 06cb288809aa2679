/* Decoded pixels to the picture that a model sees. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_PICTURE_H
#define SACCADE_MODEL_PREPROCESS_PICTURE_H

#include "model/preprocess/fit.h"
#include "proto/image/decode.h"

struct picture_request {
    struct fit fit;
    int orientation, channels;
    struct reduced_from full; /* as stored */
    int min_side;
    uint64_t max_pixels;
    struct tensor *upright; /* if not NULL, gets a copy of the image as given, turned upright */
    struct allocator *allocator;
};

static inline struct image_size picture_upright_size(int width, int height, int orientation) {
    return orientation >= 5 ? (struct image_size){height, width}
                            : (struct image_size){width, height};
}

/* Turns, converts, scales, and crops or pads the image. The caller frees it, and the copy, whatever
 * the outcome. */
enum status picture_prepare(const struct picture_request *request, struct tensor *image,
                            struct image_map *map, struct error *error);

/* ST_IMAGE_TOO_SMALL if either side is below min_side. */
enum status picture_check_size(const struct image_map *map, int min_side, struct error *error);

#endif
