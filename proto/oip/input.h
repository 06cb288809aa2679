/* The values of one input of an inference request, and each item's share of them. Any thread. */
#ifndef SACCADE_PROTO_OIP_INPUT_H
#define SACCADE_PROTO_OIP_INPUT_H

#include "proto/array/stored_array.h"
#include "proto/core/buffer.h"
#include "proto/core/slice.h"
#include "proto/oip/datatype.h"

enum { OIP_WHOLE = -1 };

struct oip_input {
    char name[TENSOR_NAME_BYTES]; /* first, so that it converts to the input */
    enum datatype datatype;
    struct tensor layout; /* its shape as sent; it owns numbers that came as JSON */
    bool is_binary;
    bool is_lone_file;     /* BYTES of one element, with no length before it */
    struct slice json;     /* the text of "data" */
    struct slice values;   /* of all elements, and for BYTES in the binary form */
    struct buffer decoded; /* BYTES that came as base64 in JSON, or gRPC's typed contents */
};

/* In the binary form, each element of BYTES follows its length. False if none is whole. */
bool oip_take_element(struct slice *values, struct slice *element);
void oip_append_element(struct buffer *values, struct slice element);

/* Reads the JSON or checks the binary values, against the shape. The message names no input. */
enum status oip_input_read(struct oip_input *input, struct allocator *allocator,
                           struct error *error);
void oip_input_dispose(struct oip_input *input);

/* Once read: a row along its first axis, or OIP_WHOLE. For BYTES, a row must be one element, and is
 * given as a run of uint8. The values are borrowed. */
struct stored_array oip_input_row(const struct oip_input *input, int row);

#endif
