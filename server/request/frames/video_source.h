/* The source whose items are a video's frames. It takes over from the file source, once the first
 * bytes of the body show a video. */
#ifndef SACCADE_SERVER_REQUEST_FRAMES_VIDEO_SOURCE_H
#define SACCADE_SERVER_REQUEST_FRAMES_VIDEO_SOURCE_H

#include "server/request/inference.h"
#include "server/request/upload.h"

/* From inside the `next` of a source that has been closed, which it continues. It takes the bytes.
 */
enum source_step video_source_take_over(struct inference *inference, struct video_start *start,
                                        struct unpacked_file *file, struct error *error);

#endif
