/* The thread that decodes one video, since FFmpeg's demuxers block until they have their input.
 * Bytes go in and frames come out, a few at a time. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_FRAMES_VIDEO_THREAD_H
#define SACCADE_SERVER_REQUEST_FRAMES_VIDEO_THREAD_H

#include "proto/video/decode.h"
#include "server/request/stream/spill.h"

struct video_plan {
    struct video_request request; /* without its host */
    uv_loop_t *loop;
    struct allocator *allocator;
    uint64_t max_frame_bytes; /* of input, from one frame to the next */
    struct spill *spill;      /* all of a video that needs seeking; NULL for any other */
    /* It has a frame, has ended, lacks memory or wants input. This may destroy it. */
    void (*on_change)(void *context);
    void *context;
};

struct video_progress {
    bool wants_input, lacks_memory;
    size_t held_bytes;
    uint64_t busy_ns; /* of processor time, on the frame in hand */
};

enum video_step { VIDEO_PENDING, VIDEO_FRAME, VIDEO_ENDED };

struct video_thread;

/* Takes the spill unless it fails. */
enum status video_thread_start(const struct video_plan *plan, struct video_thread **thread,
                               struct error *error);
/* At any time; no callback follows. The loop runs until the thread has ended. It may be NULL. */
void video_thread_destroy(struct video_thread *thread);

/* It always accepts them, so stop the client while it wants no input. */
void video_thread_add(struct video_thread *thread, struct slice data);
void video_thread_end_input(struct video_thread *thread, const struct error *outcome);

/* After VIDEO_FRAME the caller holds the file, and after VIDEO_ENDED the error says how. */
enum video_step video_thread_next(struct video_thread *thread, int64_t *index,
                                  struct unpacked_file *file, struct error *error);

struct video_progress video_thread_progress(struct video_thread *thread);

#endif
