/* NumPy's .npz format: a zip archive of .npy files. Any thread. */
#ifndef SACCADE_PROTO_NPZ_H
#define SACCADE_PROTO_NPZ_H

#include "proto/buffer.h"
#include "proto/tensor.h"

/* Writes an uncompressed archive into an empty buffer. ST_ITEM_TOO_LARGE past 4 GiB. */
enum status npz_write(struct buffer *out, const struct named_tensor *tensors, int count,
                      struct error *error);

#endif
