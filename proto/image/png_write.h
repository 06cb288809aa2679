/* Writes PNG through libpng, for speed more than size. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_PNG_WRITE_H
#define SACCADE_PROTO_IMAGE_PNG_WRITE_H

#include "proto/core/buffer.h"
#include "proto/image/image.h"

/* Appends an image of uint8, which must not be empty. */
enum status encode_png(struct buffer *out, const struct tensor *image, struct error *error);

#endif
