/* An array's values as a file holds them, and how they become a tensor. Any thread. */
#ifndef SACCADE_PROTO_ARRAY_STORED_ARRAY_H
#define SACCADE_PROTO_ARRAY_STORED_ARRAY_H

#include "proto/core/tensor.h"

enum {
    ARRAY_MAX_RANK = TENSOR_MAX_RANK - 1, /* One axis is kept for the batch. */
    /* An empty array costs its sender nothing, but in JSON each of its rows is written. */
    EMPTY_ARRAY_MAX_SPAN = 100000000,
};

/* Floats that no tensor holds, and that become DT_FLOAT32. */
enum narrow_float { NARROW_NONE, NARROW_FLOAT16, NARROW_BFLOAT16, NARROW_E5M2, NARROW_E4M3 };

struct stored_array {
    struct tensor layout; /* the type and shape to give */
    enum narrow_float narrow;
    bool big_endian, fortran_order;
    const uint8_t *values; /* need not be aligned */
    size_t bytes;
};

/* The elements of a shape that a sender claims; SIZE_MAX if they are too many to count. */
size_t claimed_count(const struct tensor *layout);

/* ST_BAD_ARRAY unless the bytes are as many as the shape needs. */
enum status stored_array_check(const struct stored_array *array, struct error *error);

/* For an array that has been checked. Whether loading it would be a mere copy, of values that are
 * aligned for their type. If so, gives a tensor that borrows them. Booleans never are. */
bool stored_array_view(const struct stored_array *array, struct tensor *view);

/* For an array that has been checked. The tensor gets data of its own. */
enum status stored_array_load(const struct stored_array *array, struct allocator *allocator,
                              struct tensor *tensor, struct error *error);

#endif
