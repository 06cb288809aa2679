/* Finds the images in bytes that hold one after another, as `cat` and ffmpeg's image2pipe write
 * them: JPEG, PNG, BMP, WebP and binary PNM. What belongs to an image and follows it is passed
 * over. The images are the same however the bytes are split. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_SEQUENCE_H
#define SACCADE_PROTO_IMAGE_SEQUENCE_H

#include "proto/image/jpeg_attachments.h"

/* Zeroed is ready for the first byte. */
struct image_sequence {
    uint64_t position; /* the bytes used so far */
    uint64_t start;    /* of the image that is being read or has just ended; else `position` */
    uint64_t count;    /* of the images that have ended */
    /* A second image has begun for certain. A large JPEG after bytes of an unknown kind is counted,
     * but may be part of a maker's trailer. */
    bool has_several;

    /* Private. */
    enum sequence_state {
        SEQUENCE_FIRST,
        SEQUENCE_JPEG,
        SEQUENCE_PNG,
        SEQUENCE_IMAGE_ENDS,
        SEQUENCE_GAP,
        SEQUENCE_TRAILER,
        SEQUENCE_VIDEO,
        SEQUENCE_OTHER,
    } state;
    uint64_t skipped_bytes; /* still to come, before the state applies */
    struct jpeg_outline outline;
    struct jpeg_attachments attachments, owner;
    uint64_t owner_pixels;
    bool owner_is_open, is_in_samsung_trailer, follows_trailer, is_doubtful;
    int gap_bytes;
    uint32_t trailer_start, owners_trailer_start; /* their first bytes */
};

/* Whether a body that begins so could be a sequence. */
bool image_sequence_recognise(struct slice start);

/* Uses input up to the end of the next image, which lies from `start` to `position`, or returns
 * false for lack of input. It leaves at most 64 KiB and a few bytes, which must be offered again.
 * `is_last` if no input follows this. */
bool image_sequence_next(struct image_sequence *sequence, struct slice *input, bool is_last);

/* For a body that is kept whole as it grows: reads what is new, and returns has_several. */
bool image_sequence_watch(struct image_sequence *sequence, struct slice body, bool is_all);

struct image_count {
    int images;       /* one after another */
    bool has_several; /* for certain */
    int views;        /* of the first, if it is an MPO of several */
};

struct image_count image_sequence_count(struct slice file);

#endif
