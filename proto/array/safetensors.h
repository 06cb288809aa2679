/* The safetensors format: a length, a JSON header of that length, then the values. Any thread. */
#ifndef SACCADE_PROTO_ARRAY_SAFETENSORS_H
#define SACCADE_PROTO_ARRAY_SAFETENSORS_H

#include "proto/array/arrays.h"
#include "proto/core/parts.h"

enum { SAFETENSORS_MAX_HEADER_BYTES = 16 << 20 };
#define SAFETENSORS_METADATA_KEY "__metadata__"
#define SAFETENSORS_SUMMARY_KEY "saccade.result"

bool safetensors_recognise(const uint8_t *data, size_t size);

/* For a file that was recognised. Adds to empty arrays, in the order of the header. Floats of 8 and
 * 16 bits become float32. */
enum status safetensors_read(const struct arrays_request *request, struct arrays *arrays,
                             struct error *error);

/* Writes into empty parts, as parts_add_tensor does, with each array aligned for its type. Text
 * stays a matrix of bytes. ST_BAD_PARAMETER for the one name that the format keeps for itself. The
 * summary, unless it is empty, goes in the metadata. */
enum status safetensors_write(struct parts *out, struct named_tensor *tensors, int count,
                              const char *summary, struct error *error);

#endif
