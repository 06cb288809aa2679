/* The packets of a video's first track of pictures, through libavformat. It reads only what the
 * request's host gives it. One thread for each. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_VIDEO_PACKETS_H
#define SACCADE_PROTO_IMAGE_CODECS_VIDEO_PACKETS_H

#include "proto/video/decode.h"

#include <libavformat/avformat.h>

enum { LOOKAHEAD_PACKETS = 2 };

/* The owner sets the request and zeroes the rest. */
struct video_packets {
    const struct video_request *request;
    AVStream *track; /* from the first packet on */
    bool has_ended;  /* the input has, so any failure is the last */

    AVIOContext *input;
    AVFormatContext *format;
    AVPacket *ahead[LOOKAHEAD_PACKETS];
    int ahead_count;
    int ahead_code; /* of the read that follows them, if that has failed */
    uint8_t last_byte;
    int64_t packets_end;
    uint64_t position;
    int64_t count;
    struct error read_error;
};

/* Close it whatever the outcome. It must not move. */
enum status video_packets_open(struct video_packets *packets, struct error *error);
void video_packets_close(struct video_packets *packets);

/* The packet has no data after the last. After damage it may be the damaged one, and this may
 * be called again. */
enum status video_packets_next(struct video_packets *packets, AVPacket *packet,
                               struct error *error);

#endif
