/* What a JPEG's markers show, found before libjpeg takes any memory for the file. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_OUTLINE_H
#define SACCADE_PROTO_IMAGE_JPEG_OUTLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MARKER_BASELINE = 0xC0, MARKER_FIRST_RESTART = 0xD0, MARKER_END = 0xD9 };

struct jpeg_outline {
    int process; /* the marker of its frame's header */
    int width, height, components, precision;
    int orientation; /* 0 if it has no EXIF block */
    bool scanned, ends_with_scan;
    const uint8_t *end; /* where the closing marker begins; NULL if there is none */
};

struct jpeg_outline jpeg_read_outline(const uint8_t *start, size_t size);

#endif
