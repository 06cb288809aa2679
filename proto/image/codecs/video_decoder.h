/* libavcodec's decoder for a track, held to the request's limits on pixels and memory. It starts no
 * thread. One thread for each. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_VIDEO_DECODER_H
#define SACCADE_PROTO_IMAGE_CODECS_VIDEO_DECODER_H

#include "proto/video/decode.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

/* The owner sets the request and zeroes the rest. */
struct video_decoder {
    const struct video_request *request;
    AVCodecContext *codec; /* NULL until it is opened */
    int pictures;          /* that the library holds */
    size_t reserved_bytes;
    struct error refusal; /* by a limit */
};

/* Close it whatever the outcome, after freeing its frames. It must not move. */
enum status video_decoder_open(struct video_decoder *decoder, const AVStream *track,
                               struct error *error);
void video_decoder_close(struct video_decoder *decoder);

/* A NULL packet asks for the frames that it holds back. Damage is ST_BAD_STREAM. */
enum status video_decoder_send(struct video_decoder *decoder, const AVPacket *packet,
                               struct error *error);
/* The frame has no width if none is ready. */
enum status video_decoder_receive(struct video_decoder *decoder, AVFrame *frame,
                                  struct error *error);

#endif
