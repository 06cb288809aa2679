/* Image files to pixels. Any thread. */
#ifndef SACCADE_PROTO_DECODE_H
#define SACCADE_PROTO_DECODE_H

#include "proto/image.h"

struct decode_request {
    const uint8_t *data;
    size_t size;
    uint64_t max_pixels;
    struct allocator *allocator;
};

struct decoded_image {
    struct tensor image; /* as stored: gray or RGB, with any alpha dropped */
    int orientation;     /* EXIF's, 1 to 8 */
};

/* The caller frees decoded->image whatever the outcome. */
typedef enum status decode_fn(const struct decode_request *request, struct decoded_image *decoded,
                              struct error *error);

/* Knows the format by its first bytes; ST_UNSUPPORTED_FORMAT says what else it seems to be. */
decode_fn decode_image;

decode_fn decode_jpeg;
decode_fn decode_png;

#endif
