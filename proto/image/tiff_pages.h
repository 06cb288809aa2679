/* Which of a TIFF's directories are its pages, found without libtiff, which would read the whole of
 * each. The work is bounded by the file's size. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_TIFF_PAGES_H
#define SACCADE_PROTO_IMAGE_TIFF_PAGES_H

#include "proto/core/buffer.h"

struct tiff_page {
    uint64_t offset;    /* of its directory, or 0 if that is the file's first */
    uint64_t tag_bytes; /* of that directory's values, with what they share counted each time */
};

struct tiff_pages {
    bool is_raw; /* a camera's mosaic is in it, so any picture is only a preview */
    int count;   /* without previews, masks and the levels of a pyramid; at least 1 */
    struct tiff_page first;
};

/* Damage ends the count, and is left for libtiff to name. */
struct tiff_pages tiff_find_pages(const uint8_t *data, size_t size);

/* Appends a struct tiff_page for each that has a directory, and returns their `count`. For any
 * other file, and a camera's raw one, it appends none. */
int tiff_list_pages(const uint8_t *data, size_t size, struct buffer *list);

#endif
