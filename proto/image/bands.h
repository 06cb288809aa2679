/* Which of a file's channels a model gets. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_BANDS_H
#define SACCADE_PROTO_IMAGE_BANDS_H

#include "proto/image/decode.h"

/* True if the model takes all `count` channels of a picture as they are, alpha among them. */
static inline bool bands_are_wanted(const struct decode_request *request, int count) {
    return request->channels == count && !is_gray_or_rgb(count);
}

/* For a file of `count` samples a pixel. Unless is_picture, none of them is its gray or its colour.
 * Sets *as_stored if the model gets them all, and fails if it can have neither them nor a picture.
 */
enum status bands_choose(const struct decode_request *request, const char *format, int count,
                         bool is_picture, bool *as_stored, struct error *error);

/* ST_WRONG_SIZE unless the image has that many channels, or both are gray or RGB. */
enum status bands_check(const struct tensor *image, int channels, struct error *error);

#endif
