/* What a JPEG's markers show, found before libjpeg takes any memory for the file, and even while
 * the file still arrives. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_OUTLINE_H
#define SACCADE_PROTO_IMAGE_JPEG_OUTLINE_H

#include "proto/core/slice.h"

enum jpeg_marker {
    MARKER_BASELINE = 0xC0,
    MARKER_HUFFMAN = 0xC4,
    MARKER_CONDITIONING = 0xCC,
    MARKER_FIRST_RESTART = 0xD0,
    MARKER_START = 0xD8,
    MARKER_END = 0xD9,
    MARKER_SCAN = 0xDA,
    MARKER_QUANTISATION = 0xDB,
    MARKER_LINES = 0xDC,
    MARKER_RESTART_INTERVAL = 0xDD,
    MARKER_HIERARCHY = 0xDE,
    MARKER_APP0 = 0xE0,
    MARKER_APP1 = 0xE1,
    MARKER_APP2 = 0xE2,
    MARKER_JPEG_LS = 0xF7,
    MARKER_COMMENT = 0xFE,
};

enum { JPEG_MAX_COMPONENTS = 4 };

enum jpeg_ending {
    JPEG_GOES_ON,
    JPEG_CLOSED,      /* by its end marker */
    JPEG_INTERRUPTED, /* by a marker that cannot be its own */
    JPEG_RAN_OUT,
};

/* Zeroed is ready for a file's first byte. */
struct jpeg_outline {
    int process; /* the marker of its frame's header */
    int width, height, components, precision;
    int orientation; /* set by jpeg_read_outline alone */
    bool has_line_count;
    bool has_ones;       /* a scan has 16 in a row, which are usually no Huffman code */
    bool has_every_scan; /* that its frame could have */
    bool repeats_a_scan;
    bool refines_averages; /* the latest scan adds one bit to each block's first coefficient */
    uint64_t scans, coded_bytes;
    uint64_t frame_blocks, scanned_blocks; /* of 8x8 samples: once, and summed over the scans */

    enum jpeg_ending ending;
    uint64_t position;  /* the bytes used so far */
    uint64_t scans_end; /* where the latest scan's data stops */

    /* Private. */
    bool follows_scan, is_in_scan;
    struct jpeg_component {
        int id;
        uint64_t blocks;
        uint64_t begun, finished; /* a bit for each coefficient */
    } parts[JPEG_MAX_COMPONENTS];
};

enum jpeg_event {
    JPEG_NEEDS_INPUT, /* never more than one whole segment, and one byte after it */
    JPEG_SEGMENT,
    JPEG_ONES,      /* are at `position` */
    JPEG_DATA_ENDS, /* a scan's, or a restart interval's, at `position` */
    JPEG_ENDS,
};

struct jpeg_segment {
    int marker;
    struct slice content;
};

/* Uses input up to the next event. What it leaves must be offered again. `is_last` if no input
 * follows this. */
enum jpeg_event jpeg_outline_step(struct jpeg_outline *outline, struct slice *input, bool is_last,
                                  struct jpeg_segment *segment);

struct jpeg_outline jpeg_read_outline(const uint8_t *start, size_t size);

static inline bool jpeg_segment_is_exif(struct jpeg_segment segment) {
    return segment.marker == MARKER_APP1 && slice_starts_with(segment.content, "Exif\0\0", 6);
}

/* The XMP packet in a segment, or nothing. */
struct slice jpeg_segment_xmp(struct jpeg_segment segment);

static inline bool jpeg_is_progressive(const struct jpeg_outline *outline) {
    return (outline->process & 0xF3) == 0xC2;
}

static inline bool jpeg_is_arithmetic(const struct jpeg_outline *outline) {
    return (outline->process & 0xF8) == 0xC8;
}

#endif
