/* Follows the frames that an HTTP/2 client sends, ahead of nghttp2, which does not report those
 * that it ignores. It limits the ones that make work and carry no request. One thread at a time; no
 * I/O. */
#ifndef SACCADE_PROTO_HTTP_FRAME_METER_H
#define SACCADE_PROTO_HTTP_FRAME_METER_H

#include "proto/core/slice.h"

enum {
    FRAME_HEADER_BYTES = 9,
    MAX_CONTINUATIONS = 8,
    FRAME_BURST = 1000, /* of resets, and of control frames */
    RESETS_PER_S = 33,  /* as in those versions of nghttp2 that count them too */
    CONTROL_FRAMES_PER_S = 100,
    CONTROL_FRAMES_PER_REPLY_FRAME = 4, /* window updates, and pings that measure the link */
};

/* Zeroed, it is at the start of a connection. */
struct frame_meter {
    size_t preface_bytes, header_bytes;
    unsigned char header[FRAME_HEADER_BYTES]; /* of the latest frame */
    size_t payload_bytes, left_bytes;
    int continuations;
    double resets, control_frames; /* that time has not made up for yet */
    uint64_t updated_ms;
};

/* NULL, or which limit the client has passed. Then none of the data should be used. */
const char *frame_meter_feed(struct frame_meter *meter, struct slice data, uint64_t now_ms);
/* The same for a stream that the server resets through the client's fault. */
const char *frame_meter_count_reset(struct frame_meter *meter);

/* For each frame of a reply. */
void frame_meter_credit(struct frame_meter *meter);

/* How many of the next bytes are certain to be body, and of which stream. */
size_t frame_meter_body_ahead(const struct frame_meter *meter, int32_t *stream_id);
/* Whether the last frame was so much of a body that the next is likely to be more. */
bool frame_meter_expects_body(const struct frame_meter *meter, size_t least_bytes);

#endif
