/* The JPEGs that a hardware decoder may be given, and the check that makes its pixels safe to use.
 * Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_BASELINE_H
#define SACCADE_PROTO_IMAGE_JPEG_BASELINE_H

#include "proto/core/slice.h"

struct baseline_jpeg {
    struct slice file; /* up to its closing marker */
    int width, height, orientation;
};

/* True for a baseline JPEG of one scan, in gray or in YCbCr at 4:4:4, 4:2:2 or 4:2:0, with its own
 * tables and nothing irregular in its headers. It does not read the scan. */
bool jpeg_read_baseline(struct slice file, struct baseline_jpeg *jpeg);

/* The two checks of such a file's scan, which may run at once: that libjpeg reads it with no
 * warning, and that it is exact to the bit, as jpeg_scan.h has it. */
bool jpeg_passes_libjpeg(struct slice file);
bool jpeg_passes_bit_count(struct slice file);

static inline bool jpeg_scan_is_whole(struct slice file) {
    return jpeg_passes_bit_count(file) && jpeg_passes_libjpeg(file);
}

/* For any JPEG, as jpeg_scan.h has it. False unless it has one scan, which is Huffman-coded. */
bool jpeg_is_out_of_step(struct slice file);

struct jpeg_decompress_struct;

/* For a Huffman-coded file of one scan, once libjpeg has started on it and has read no row: whether
 * that scan is exact, and stops before `end`. */
bool jpeg_scan_precedes_trailer(const struct jpeg_decompress_struct *jpeg, const uint8_t *end);

#endif
