/* A tensor's elements in JSON, flat or nested, read straight into its buffer. Any thread. */
#ifndef SACCADE_PROTO_JSON_ELEMENTS_H
#define SACCADE_PROTO_JSON_ELEMENTS_H

#include "proto/core/slice.h"
#include "proto/core/tensor.h"
#include "proto/json/scan.h"

/* Steps over the next value by its brackets and quotes alone, so that it can be read once its type
 * is known. */
struct slice json_elements_skip(struct json_scanner *scanner);

/* Gives the tensor, whose type and shape are set, its data. An integer keeps every digit, and a
 * float may be NaN, Infinity or null. Nothing is allocated for a shape that the text cannot fill.
 * Fails with ST_BAD_ARRAY; tensor_free is due whatever the outcome. */
enum status json_elements_read(struct slice text, struct tensor *tensor,
                               struct allocator *allocator, struct error *error);

#endif
