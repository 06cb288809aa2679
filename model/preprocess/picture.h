/* Decoded pixels to the picture that a model sees. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_PICTURE_H
#define SACCADE_MODEL_PREPROCESS_PICTURE_H

#include "model/preprocess/fit.h"
#include "model/preprocess/resize.h"
#include "proto/image/decode.h"

struct picture_request {
    struct fit fit;
    int orientation, channels;
    struct reduced_from full; /* as stored */
    int min_side;
    uint64_t max_pixels;
    struct tensor *upright; /* if not NULL, gets a copy of the image as given, turned upright */
    struct allocator *allocator;
    struct scaled_from scaled_from;  /* if strips_scale has made the image */
    struct decode_progress progress; /* zeroed if nothing can end it */
};

static inline struct image_size picture_upright_size(int width, int height, int orientation) {
    return orientation >= 5 ? (struct image_size){height, width}
                            : (struct image_size){width, height};
}

/* Along one axis, the pixels of the scaled image that the model sees, and where it sees them. */
struct span {
    size_t from, to, length;
};

/* What is to become of an upright image, on whichever device has it. */
struct picture_plan {
    struct image_map map;
    struct resize_plan resize;
    struct span columns, rows; /* of what the resize gives */
};

/* For an image of that size once it is decoded and upright. */
enum status picture_plan(const struct picture_request *request, struct image_size upright,
                         struct picture_plan *plan, struct error *error);

/* Turns, converts, scales, and crops or pads the image. The caller frees it, and the copy, whatever
 * the outcome. */
enum status picture_prepare(const struct picture_request *request, struct tensor *image,
                            struct image_map *map, struct error *error);

/* ST_IMAGE_TOO_SMALL if either side is below min_side. */
enum status picture_check_size(const struct image_map *map, int min_side, struct error *error);

#endif
