/* Images that follow one another, read as an archive's members are. One thread at a time; no I/O.
 */
#ifndef SACCADE_PROTO_ARCHIVE_IMAGES_H
#define SACCADE_PROTO_ARCHIVE_IMAGES_H

#include "proto/archive/member.h"
#include "proto/core/buffer.h"
#include "proto/image/sequence.h"

/* An image is known to be one only at its end, so it is held until then. The members are private,
 * but for `held`, which starts with the body's first bytes and is the caller's to free. */
struct images_reader {
    struct buffer held;
    uint64_t held_from; /* the place of its first byte in the body */
    struct image_sequence sequence;
    struct slice ungiven; /* of the image that has ended */
    bool is_giving;
};

/* Uses input up to the next event. An image of over max_bytes has no data, and claims its size.
 * False if there is no memory; nothing is then lost. */
bool images_read(struct images_reader *reader, struct slice *input, bool is_last,
                 uint64_t max_bytes, struct member_event *event);

#endif
