/* Gives libjpeg a file's bytes up to the end of its last scan, and judges what a scan leaves over.
 * One thread at a time. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_SOURCE_H
#define SACCADE_PROTO_IMAGE_JPEG_SOURCE_H

#include "proto/image/jpeg_outline.h"

#include <stdio.h>

#include <jpeglib.h>

/* The members are private. */
struct jpeg_source {
    struct jpeg_source_mgr manager; /* first, so that it converts to the source */
    const struct jpeg_outline *outline;
    const uint8_t *data;
    size_t given_bytes;
    struct jpeg_outline cursor; /* finds where each piece ends */
    struct slice unwalked;
    size_t due_zeros, given_zeros;
    bool is_past_zeros;
    uint64_t restarts; /* since stray bytes were last reported */
    int doubts;        /* reports that may be damage, less those that show a habit */
    bool has_met_trailer, has_met_strays;
};

/* The file and its outline must outlive the decoding. It must have a scan. */
void jpeg_source_start(struct jpeg_source *source, j_decompress_ptr jpeg, struct slice file,
                       const struct jpeg_outline *outline);

/* True if an arithmetic-coded scan has needed more than its data. Ask between rows and at the end.
 */
static inline bool jpeg_source_is_exhausted(const struct jpeg_source *source) {
    return source->is_past_zeros;
}

static inline void jpeg_source_count_restart(struct jpeg_source *source) {
    source->restarts++;
}

enum stray_bytes { STRAY_ARE_HARMLESS, STRAY_SHOW_DAMAGE, STRAY_FILL_A_CUT };

/* For libjpeg's report of extraneous bytes before a marker. */
enum stray_bytes jpeg_source_judge(struct jpeg_source *source, j_decompress_ptr jpeg, size_t count);

/* At the end: whether a report that could not be judged at once has turned out to be damage. */
static inline bool jpeg_source_has_doubts(const struct jpeg_source *source) {
    return source->doubts > 0;
}

/* At the end: whether it has let a few bytes pass that are not padding. */
static inline bool jpeg_source_met_strays(const struct jpeg_source *source) {
    return source->has_met_strays;
}

/* At the end: whether libjpeg has left bytes unread after the last scan. */
static inline bool jpeg_source_met_trailer(const struct jpeg_source *source) {
    return source->has_met_trailer;
}

#endif
