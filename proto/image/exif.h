/* The one tag of EXIF and XMP that changes what an image means. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_EXIF_H
#define SACCADE_PROTO_IMAGE_EXIF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct exif_tag {
    const uint8_t
        *value; /* four bytes, which hold it or its offset; NULL if there is no such tag */
    uint32_t type, count;
    bool big_endian;
};

/* In the first directory of a block such as exif_orientation takes. */
struct exif_tag exif_find_tag(const uint8_t *data, size_t size, unsigned tag);

/* The orientation, 1 to 8, in an EXIF block that begins at its TIFF header, or at the "Exif"
 * before it. A missing or damaged tag gives 1, as in image viewers. */
int exif_orientation(const uint8_t *data, size_t size);

/* tiff:Orientation in an XMP packet, or 1. It counts only where EXIF has no such tag. */
int xmp_orientation(const uint8_t *data, size_t size);

/* As in Pillow: EXIF's tag if it has one, whatever its value, and otherwise XMP's. Either block may
 * be NULL with a size of 0. */
int exif_or_xmp_orientation(const uint8_t *exif, size_t exif_size, const uint8_t *xmp,
                            size_t xmp_size);

#endif
