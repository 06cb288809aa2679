/* One image's keypoints and descriptors, which any number of pairs may share. Constant once made;
 * any thread. */
#ifndef SACCADE_MODEL_MATCH_FEATURES_H
#define SACCADE_MODEL_MATCH_FEATURES_H

#include "proto/array/arrays.h"
#include "proto/core/result.h"

#include <stdatomic.h>

enum { MAX_MATCHED_KEYPOINTS = 1 << 17, MAX_DESCRIPTOR_WIDTH = 4096, DIGEST_TEXT_BYTES = 17 };

struct features {
    atomic_int holders;
    struct tensor keypoints, descriptors; /* float32: [K, 2], and [K, D] with rows of length 1 */
    struct tensor scores;                 /* [K]; it may have no data */
    struct tensor picture;                /* only if the pair is to be drawn */
    int width, height;                    /* of the image; 0 if unknown */
    char digest[DIGEST_TEXT_BYTES];       /* of the model that found them; empty if unknown */
};

struct match_options {
    double ratio;        /* 1 for no test */
    double max_distance; /* NaN for none */
};

/* It holds both sides. Zeroed is none. */
struct pair {
    struct features *sides[2];
    struct match_options options;
    bool has_matcher; /* the job's model; otherwise that only lends its device */
};

/* From a file of arrays, which may also say what made them. The caller holds them. */
enum status features_read(const struct arrays_request *file, struct features **features,
                          struct error *error);

/* From the keypoints head's result, whose tensors it takes, and the picture's if that has data. */
enum status features_take(struct result *result, struct tensor *picture, struct features **features,
                          struct error *error);

struct features *features_hold(struct features *features);
/* features may be NULL. */
void features_release(struct features *features);

size_t features_bytes(const struct features *features);

static inline int64_t features_count(const struct features *features) {
    return features->keypoints.shape[0];
}

#endif
