/* What the HEVC or AV1 data in a HEIF file really holds. A codec follows this, whatever the boxes
 * declare. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_HEIF_CODED_H
#define SACCADE_PROTO_IMAGE_HEIF_CODED_H

#include "proto/image/boxes.h"

/* Each function adds to it, so that it has the most that any header asks for. */
struct coded_picture {
    uint64_t width, height;
    int half_bytes; /* a pixel, in the decoded planes: 3 for 4:2:0 of 8 bits */
    uint64_t pictures;
};

void hevc_survey(struct cursor configuration, struct cursor data, struct coded_picture *coded);
void av1_survey(struct cursor data, struct coded_picture *coded);

#endif
