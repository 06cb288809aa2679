/* The one EXIF tag that changes what an image means. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_EXIF_H
#define SACCADE_PROTO_IMAGE_EXIF_H

#include <stddef.h>
#include <stdint.h>

/* The orientation, 1 to 8, in an EXIF block that begins at its TIFF header, or at the "Exif"
 * before it. A missing or damaged tag gives 1, as in image viewers. */
int exif_orientation(const uint8_t *data, size_t size);

#endif
