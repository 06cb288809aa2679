/* NumPy's .npy format. Any thread. */
#ifndef SACCADE_PROTO_ARRAY_NPY_H
#define SACCADE_PROTO_ARRAY_NPY_H

#include "proto/core/buffer.h"
#include "proto/core/tensor.h"

bool npy_recognise(const uint8_t *data, size_t size);

/* Reads versions 1 to 3, in either memory order and byte order, into a tensor of its own.
 * float16 becomes float32. The caller frees the tensor whatever the outcome. */
enum status npy_read(const uint8_t *data, size_t size, struct allocator *allocator,
                     struct tensor *tensor, struct error *error);

/* Whether it is sound, and reading it would be a mere copy. If so, gives a borrowed tensor. */
bool npy_is_plain(const uint8_t *data, size_t size, struct tensor *view);

/* All that comes before the values. */
void npy_write_header(struct buffer *out, const struct tensor *tensor);

/* Rows of UTF-8, as in a named_tensor that is_text, become an array of NumPy's Unicode strings. */
void npy_write_text(struct buffer *out, const struct tensor *rows);

#endif
