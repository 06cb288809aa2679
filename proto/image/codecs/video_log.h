/* FFmpeg tells of some damage only in its log, and goes on. This keeps what it says to the calling
 * thread, and prints nothing. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_VIDEO_LOG_H
#define SACCADE_PROTO_IMAGE_CODECS_VIDEO_LOG_H

#include "proto/core/status.h"

#include <stdbool.h>

struct video_log {
    bool is_cut, is_damaged;
    char complaint[160]; /* the first error, which may be harmless */
};

/* What has been said since the last call. */
struct video_log video_log_take(void);

/* For a call that returned `code`, or that the log says met damage. */
enum status video_log_explain(const struct video_log *log, int code, struct error *error);

#define FAIL_VIDEO_CUT(error) FAIL(error, ST_BAD_STREAM, "the video is cut short; send all of it")

#endif
