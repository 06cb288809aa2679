/* What a HEIC or AVIF file holds, and what decoding it will take, before a library sees it. Any
 * thread. */
#ifndef SACCADE_PROTO_IMAGE_HEIF_BOXES_H
#define SACCADE_PROTO_IMAGE_HEIF_BOXES_H

#include "proto/image/decode.h"

enum heif_kind { HEIF_NOT_AN_IMAGE, HEIF_HEIC, HEIF_AVIF };

/* By the brands of a file whose bytes 4 to 7 are "ftyp". */
enum heif_kind heif_kind_of(const uint8_t *data, size_t size);

/* How the primary image is to be shown. EXIF's own tag only repeats this, and does not count. */
struct heif_view {
    int orientation; /* its rotation and mirror, as the EXIF value with the same effect */
    bool cropped;
    double width, height, offset_x, offset_y; /* of the crop, as stored, and centre from centre */
};

/* Of an image with its tiles, layers and alpha. */
struct heif_cost {
    uint64_t pictures, coded_pixels; /* how many are coded, and the size of the largest */
    uint64_t largest_pixels;         /* of any, coded or derived */
    int half_bytes;                  /* a pixel, in the planes of the deepest */
    uint64_t coded_bytes;            /* the planes of the largest coded picture */
    uint64_t all_bytes;              /* the planes of all of them, coded or derived */
    uint64_t held_bytes;             /* of the derived ones that are in the making at once */
};

struct heif_survey {
    struct heif_view view;
    int frames;
    bool has_primary;
    struct heif_cost cost;
    uint64_t index_bytes;  /* what a library may take to read the boxes and copy the items */
    uint32_t most_samples; /* in any track */
    uint32_t most_extents; /* of any item */
};

/* Refuses a file that is cut short, is in a codec other than HEVC and AV1, has an image past the
 * request's limit or larger than it declares, or asks for far more work than its size explains. */
enum status heif_survey(const struct decode_request *request, struct heif_survey *survey,
                        struct error *error);

#endif
