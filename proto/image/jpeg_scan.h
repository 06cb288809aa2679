/* Walks a baseline JPEG's scan, and keeps no coefficient. libjpeg passes three kinds of damage with
 * no warning: a code that is in no table, a run past the end of a block, and a few stray bytes
 * before a marker. A hardware decoder may stop at any of them. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_SCAN_H
#define SACCADE_PROTO_IMAGE_JPEG_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct huffman_table {
    const uint8_t *counts;  /* [17]: of the codes of each length from 1; at most 256 in all */
    const uint8_t *symbols; /* in the order of their codes */
};

struct jpeg_scan {
    const uint8_t *data; /* from the scan's first byte to the end of the file's closing marker */
    size_t bytes;
    uint32_t units;         /* minimum coded units */
    uint32_t restart_units; /* between restart markers; 0 for none */
    int component_count;
    struct scan_component {
        int blocks; /* in a unit */
        struct huffman_table dc, ac;
    } components[4];
    bool has_trailer; /* in place of the closing marker: a byte or more, of any kind */
};

/* True if it codes every block, and holds nothing else but padding to a byte and its markers. The
 * time is bounded by the bytes. */
bool jpeg_scan_is_exact(const struct jpeg_scan *scan);

/* For a scan that leaves bytes over: true if they come of damage, and are not a camera's stray
 * ones. A decoder that loses its place soon finds it again, so what it leaves over is whole units.
 */
bool jpeg_scan_is_out_of_step(const struct jpeg_scan *scan);

#endif
