/* What a PNG's chunks say beside its pixels. libpng can only inflate all of a file's text or none,
 * and reads what follows the pixels only if the file has its end chunk. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_PNG_CHUNKS_H
#define SACCADE_PROTO_IMAGE_PNG_CHUNKS_H

#include "proto/image/decode.h"

/* The EXIF orientation, from wherever Pillow finds it. Refuses a file that ends inside a chunk's
 * data. */
enum status png_chunks_orientation(const struct decode_request *request, int *orientation,
                                   struct error *error);

#endif
