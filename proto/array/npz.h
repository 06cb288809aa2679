/* NumPy's .npz format: a zip archive of .npy files. Any thread. */
#ifndef SACCADE_PROTO_ARRAY_NPZ_H
#define SACCADE_PROTO_ARRAY_NPZ_H

#include "proto/array/arrays.h"
#include "proto/core/parts.h"

/* Adds to empty arrays. A zip archive of another kind gets a sentence that names the kind. */
enum status npz_read(const struct arrays_request *request, struct arrays *arrays,
                     struct error *error);

/* Writes an uncompressed archive into empty parts, as parts_add_tensor does. ST_ITEM_TOO_LARGE past
 * 4 GiB. The summary, which is short, is its comment. */
enum status npz_write(struct parts *out, struct named_tensor *tensors, int count,
                      const char *summary, struct error *error);

#endif
