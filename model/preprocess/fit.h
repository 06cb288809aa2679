/* The size at which a model sees an image: scaled, then cropped or padded. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_FIT_H
#define SACCADE_MODEL_PREPROCESS_FIT_H

#include "model/preprocess/image_map.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_IMAGE_SIDE = 1000000 };

struct image_size {
    int64_t width, height;
};

enum resize { RESIZE_NONE, RESIZE_STRETCH, RESIZE_CROP, RESIZE_LETTERBOX };
enum crop_rounding { CROP_TO_EVEN, CROP_DOWN };
enum decode { DECODE_FULL, DECODE_REDUCED };

extern const char *const decode_names[]; /* ends with NULL */

/* As a manifest gives it. A 0 is a choice that was not made. */
struct fit {
    int64_t resize; /* enum resize */
    int64_t width, height;
    int64_t short_side, max_side, multiple_of;
    int64_t crop_rounding; /* enum crop_rounding */
    int64_t filter;        /* enum resize_filter */
    int64_t decode;        /* enum decode */
    int64_t fill;          /* of padding, from 0 to 255 */
};

/* Whether the model sees every image at width x height. */
static inline bool fit_is_fixed(const struct fit *fit) {
    return fit->resize != RESIZE_NONE && !fit->multiple_of;
}

/* A sliver of an image may grow far past any limit, so check this before fit_place. */
struct image_size fit_scale(const struct fit *fit, struct image_size sent);

/* The greatest of 1, 2, 4 and 8 that divides the image to no less than fit_scale makes it. */
int fit_divisor(const struct fit *fit, struct image_size sent);

struct image_map fit_place(const struct fit *fit, struct image_size sent, struct image_size scaled);

#endif
