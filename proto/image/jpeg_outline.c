#include "proto/image/jpeg_outline.h"

#include "proto/image/exif.h"

#include <string.h>

enum { SOS = 0xDA, APP1 = 0xE1 };

static bool is_frame_header(int marker) {
    return marker >= 0xC0 && marker <= 0xCF && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

static void read_segment(struct jpeg_outline *outline, int marker, const uint8_t *data,
                         size_t size) {
    if (is_frame_header(marker) && size >= 6 && !outline->components) {
        outline->process = marker;
        outline->precision = data[0];
        outline->height = data[1] << 8 | data[2];
        outline->width = data[3] << 8 | data[4];
        outline->components = data[5];
    }
    if (marker == APP1 && !outline->orientation && size >= 6 && memcmp(data, "Exif\0\0", 6) == 0)
        outline->orientation = exif_orientation(data + 6, size - 6);
    outline->ends_with_scan = marker == SOS;
    outline->scanned |= marker == SOS;
}

struct jpeg_outline jpeg_read_outline(const uint8_t *start, size_t size) {
    struct jpeg_outline outline = {0};
    const uint8_t *at = start;
    const uint8_t *end = at + size;
    while ((at = memchr(at, 0xFF, end - at)) && ++at < end) {
        int marker = *at;
        if (marker == MARKER_END) {
            for (outline.end = at; outline.end > start && outline.end[-1] == 0xFF;) outline.end--;
            break;
        }
        /* Stuffed bytes, padding, restarts and the start of the image carry no length. */
        if (marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD8)) continue;
        if (end - at < 3) break;
        ptrdiff_t length = at[1] << 8 | at[2];
        if (length < 2) continue;
        if (length > end - at - 1) break;
        read_segment(&outline, marker, at + 3, length - 2);
        at += 1 + length;
    }
    return outline;
}
