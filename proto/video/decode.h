/* A video to its frames, through the module libsaccade_video.so. One thread for each video: a
 * decode lasts as long as its video, and blocks in the caller's functions. */
#ifndef SACCADE_PROTO_VIDEO_DECODE_H
#define SACCADE_PROTO_VIDEO_DECODE_H

#include "proto/archive/unpack.h"
#include "proto/video/container.h"

/* A failure of any of these ends the decode with that error. */
struct video_host {
    /* Gives at least a byte, or none at the end. The offsets are in order unless it needs seeking.
     */
    enum status (*read)(void *context, uint64_t offset, struct buffer *into, struct error *error);
    /* Counts more of the memory that the library takes by itself, until the decode returns. */
    enum status (*reserve)(void *context, size_t bytes, struct error *error);
    /* Gives an empty buffer that capacity. */
    enum status (*allocate)(void *context, struct buffer *buffer, size_t bytes,
                            struct error *error);
    /* Each frame in order, as a PPM or an error. It takes the file, which is NULL if `every` skips
     * the frame. */
    enum status (*take)(void *context, int64_t index, struct unpacked_file *file,
                        struct error *error);
    void *context;
};

struct video_request {
    struct container container;
    uint64_t file_bytes; /* if it needs seeking */
    int64_t every;
    uint64_t max_pixels;
    bool is_live; /* damage is then one frame's error, and it goes on from the next key frame */
    struct video_host host;
};

/* What the module exports as saccade_video. ST_OK if the video was whole. */
struct video_module {
    enum status (*decode)(const struct video_request *request, struct error *error);
};

#endif
