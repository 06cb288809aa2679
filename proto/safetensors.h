/* The safetensors format: a length, a JSON header of that length, then the values. Any thread. */
#ifndef SACCADE_PROTO_SAFETENSORS_H
#define SACCADE_PROTO_SAFETENSORS_H

#include "proto/buffer.h"
#include "proto/tensor.h"

/* Writes into an empty buffer, with each array aligned for its type. Text stays a matrix of bytes.
 * ST_BAD_PARAMETER for the one name that the format keeps for itself. */
enum status safetensors_write(struct buffer *out, const struct named_tensor *tensors, int count,
                              struct error *error);

#endif
