/* A decoded frame as the ffmpeg program would show it, through libswscale. One thread for each. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_VIDEO_PIXELS_H
#define SACCADE_PROTO_IMAGE_CODECS_VIDEO_PIXELS_H

#include "proto/video/decode.h"

#include <libavformat/avformat.h>

/* Zeroed is ready. */
struct video_pixels {
    struct SwsContext *converter;
    struct video_look {
        int width, height, format, matrix, range;
    } look; /* that the converter is for */
};

void video_pixels_free(struct video_pixels *pixels);

/* The caller frees the file whatever the outcome. */
enum status video_pixels_write_ppm(struct video_pixels *pixels, const AVFrame *frame,
                                   const struct video_host *host, struct buffer *file,
                                   struct error *error);

/* EXIF's number for the quarter turn or the mirror that is nearest to the display matrix. */
int video_orientation(const AVStream *track, const AVFrame *frame);

#endif
