/* Knows a video's container by its first bytes, so that FFmpeg never has to guess. Any thread. */
#ifndef SACCADE_PROTO_VIDEO_CONTAINER_H
#define SACCADE_PROTO_VIDEO_CONTAINER_H

#include "proto/archive/member.h"

enum container_kind {
    CONTAINER_MP4,
    CONTAINER_MATROSKA,
    CONTAINER_AVI,
    CONTAINER_TS,
    CONTAINER_GIF
};

struct container {
    enum container_kind kind;
    bool needs_seeking;     /* so it cannot be read until all of it has arrived */
    uint64_t claimed_bytes; /* the least that its header promises, or 0 */
    unsigned packet_bytes;  /* that its size is a multiple of, or 0 */
};

/* `is_all` if no more will come. It never needs over 4 KiB. A GIF counts only with takes_gif. */
enum recognition container_recognise(struct slice start, bool is_all, bool takes_gif,
                                     struct container *container);

#endif
