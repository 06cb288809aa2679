/* Dense arrays in C order and the machine's byte order. */
#ifndef SACCADE_PROTO_CORE_TENSOR_H
#define SACCADE_PROTO_CORE_TENSOR_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <stdbool.h>
#include <stdint.h>

enum { TENSOR_MAX_RANK = 8, TENSOR_TEXT_BYTES = 192, TENSOR_NAME_BYTES = 128 };

/* Enumerator, C type, name, NumPy's kind letter. */
#define DTYPE_LIST(X)                                                                              \
    X(DT_BOOL, uint8_t, "bool", 'b')                                                               \
    X(DT_UINT8, uint8_t, "uint8", 'u')                                                             \
    X(DT_UINT16, uint16_t, "uint16", 'u')                                                          \
    X(DT_UINT32, uint32_t, "uint32", 'u')                                                          \
    X(DT_UINT64, uint64_t, "uint64", 'u')                                                          \
    X(DT_INT8, int8_t, "int8", 'i')                                                                \
    X(DT_INT16, int16_t, "int16", 'i')                                                             \
    X(DT_INT32, int32_t, "int32", 'i')                                                             \
    X(DT_INT64, int64_t, "int64", 'i')                                                             \
    X(DT_FLOAT32, float, "float32", 'f')                                                           \
    X(DT_FLOAT64, double, "float64", 'f')

#define DTYPE_ENUMERATOR(name, type, text, kind) name,
/* C has no type for DT_FLOAT16. Only a result for a binary reply holds it: inputs and a model's own
 * outputs are widened to DT_FLOAT32. */
enum dtype { DTYPE_LIST(DTYPE_ENUMERATOR) DT_FLOAT16, DT_COUNT };

struct tensor {
    enum dtype dtype;
    int rank;
    int64_t shape[TENSOR_MAX_RANK];
    void *data;
    struct allocator *owner; /* NULL if data is borrowed */
};

struct named_tensor {
    char name[TENSOR_NAME_BYTES];
    struct tensor tensor;
    bool is_text; /* uint8[count, bytes]: each row is UTF-8, padded with NULs */
};

size_t dtype_size(enum dtype dtype);
const char *dtype_name(enum dtype dtype);
char dtype_kind(enum dtype dtype);

size_t tensor_count(const struct tensor *tensor);
size_t tensor_bytes(const struct tensor *tensor);

static inline bool tensor_same_layout(const struct tensor *a, const struct tensor *b) {
    bool same = a->dtype == b->dtype && a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) same = a->shape[axis] == b->shape[axis];
    return same;
}

/* Such as "float32[3, 224, 224]". Returns text. */
const char *tensor_describe(const struct tensor *tensor, char text[TENSOR_TEXT_BYTES]);

double tensor_value(const struct tensor *tensor, size_t index);
/* value must be within the type's range. */
void tensor_set_value(const struct tensor *tensor, size_t index, double value);

/* Item `index` along the first axis, borrowed. */
struct tensor tensor_row(const struct tensor *tensor, int index);

/* Gives the tensor, whose type and shape are set, uninitialised data. */
enum status tensor_allocate(struct tensor *tensor, struct allocator *allocator,
                            struct error *error);

/* Replaces the data with the same values as DT_FLOAT32 or DT_FLOAT64. Unchanged on failure. */
enum status tensor_to_float(struct tensor *tensor, enum dtype dtype, struct allocator *allocator,
                            struct error *error);

/* The same for any type. ST_BAD_ARRAY names a value that an integer type cannot hold exactly. */
enum status tensor_convert(struct tensor *tensor, enum dtype dtype, struct allocator *allocator,
                           struct error *error);

enum status tensor_copy(struct tensor *copy, const struct tensor *tensor,
                        struct allocator *allocator, struct error *error);

/* False if any value is NaN or infinite. */
bool tensor_is_finite(const struct tensor *tensor);

/* Safe on a zeroed, borrowed or already freed tensor. */
void tensor_free(struct tensor *tensor);

#endif
