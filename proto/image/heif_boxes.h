/* What the boxes of a HEIC or AVIF file say before any pixel is decoded. libheif before 1.16 can
 * apply a rotation but not report it, and orient=stored must be able to leave it out. Any thread.
 */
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

/* Refuses a file that is cut short, or that declares any image past the request's limit. */
enum status heif_read_view(const struct decode_request *request, struct heif_view *view,
                           struct error *error);

#endif
