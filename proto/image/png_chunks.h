/* What a PNG's chunks say beside its pixels. libpng can only inflate all of a file's text or none,
 * and reads what follows the pixels only if the file has its end chunk. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_PNG_CHUNKS_H
#define SACCADE_PROTO_IMAGE_PNG_CHUNKS_H

#include "proto/image/decode.h"

/* Sets the orientation, from wherever Pillow finds it, and an animation's frames. Refuses a file
 * that ends inside a chunk's data. */
enum status png_chunks_read(const struct decode_request *request, struct decoded_image *decoded,
                            struct error *error);

#endif
