/* What goes with a file that stands for one frame of a video, or one page of a TIFF. */
#ifndef SACCADE_PROTO_IMAGE_FRAME_H
#define SACCADE_PROTO_IMAGE_FRAME_H

#include "proto/image/tiff_pages.h"

/* Zeroed for any other file. */
struct frame {
    bool has_time;
    double time_s;         /* since the first frame; NaN until it is known */
    int orientation;       /* EXIF's, for a format that has none; or 0 */
    struct tiff_page page; /* to decode in place of the first, unless its offset is 0 */
};

#endif
