#include "proto/core/tensor.h"

#include "proto/core/float16.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define DTYPE_ROW(name, type, text, kind) {sizeof(type), text, kind},
static const struct {
    size_t size;
    const char *name;
    char kind;
} dtypes[] = {DTYPE_LIST(DTYPE_ROW)[DT_FLOAT16] = {sizeof(uint16_t), "float16", 'f'}};

size_t dtype_size(enum dtype dtype) {
    return dtypes[dtype].size;
}

const char *dtype_name(enum dtype dtype) {
    return dtypes[dtype].name;
}

char dtype_kind(enum dtype dtype) {
    return dtypes[dtype].kind;
}

size_t tensor_count(const struct tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    return count;
}

size_t tensor_bytes(const struct tensor *tensor) {
    return tensor_count(tensor) * dtype_size(tensor->dtype);
}

const char *tensor_describe(const struct tensor *tensor, char text[TENSOR_TEXT_BYTES]) {
    int used = snprintf(text, TENSOR_TEXT_BYTES, "%s[", dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        used += snprintf(text + used, TENSOR_TEXT_BYTES - used, "%s%" PRId64, axis ? ", " : "",
                         tensor->shape[axis]);
    snprintf(text + used, TENSOR_TEXT_BYTES - used, "]");
    return text;
}

#define DTYPE_READ(name, type, text, kind)                                                         \
    if (tensor->dtype == (name)) return (double)((const type *)tensor->data)[index];

double tensor_value(const struct tensor *tensor, size_t index) {
    DTYPE_LIST(DTYPE_READ)
    return float16_value(((const uint16_t *)tensor->data)[index]);
}

#define DTYPE_WRITE(name, type, text, kind)                                                        \
    if (tensor->dtype == (name)) ((type *)tensor->data)[index] = (type)value;

void tensor_set_value(const struct tensor *tensor, size_t index, double value) {
    DTYPE_LIST(DTYPE_WRITE)
    if (tensor->dtype == DT_FLOAT16)
        ((uint16_t *)tensor->data)[index] = narrow_float16((float)value);
}

struct tensor tensor_row(const struct tensor *tensor, int index) {
    struct tensor row = {.dtype = tensor->dtype, .rank = tensor->rank - 1};
    memcpy(row.shape, tensor->shape + 1, row.rank * sizeof *row.shape);
    if (tensor->data) row.data = (char *)tensor->data + index * tensor_bytes(&row);
    return row;
}

enum status tensor_allocate(struct tensor *tensor, struct allocator *allocator,
                            struct error *error) {
    tensor->data = allocator->allocate(allocator, tensor_bytes(tensor));
    tensor->owner = allocator;
    return tensor->data ? ST_OK : FAIL_MEMORY(error);
}

enum status tensor_to_float(struct tensor *tensor, enum dtype dtype, struct allocator *allocator,
                            struct error *error) {
    if (tensor->dtype == dtype) return ST_OK;
    struct tensor converted = *tensor;
    converted.dtype = dtype;
    TRY(tensor_allocate(&converted, allocator, error));
    size_t count = tensor_count(tensor);
    if (dtype == DT_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)converted.data)[i] = (float)tensor_value(tensor, i);
    else
        for (size_t i = 0; i < count; i++) ((double *)converted.data)[i] = tensor_value(tensor, i);
    tensor_free(tensor);
    *tensor = converted;
    return ST_OK;
}

/* A double would lose the last digits of 64-bit integers, so those go by their bits. */
static bool convert_value(const struct tensor *from, const struct tensor *to, size_t index) {
    double value = tensor_value(from, index);
    int bits = to->dtype == DT_BOOL ? 1 : 8 * (int)dtype_size(to->dtype);
    if (bits == 64 && dtype_size(from->dtype) == 8 && dtype_kind(from->dtype) != 'f') {
        ((int64_t *)to->data)[index] = ((const int64_t *)from->data)[index];
        return ((const int64_t *)from->data)[index] >= 0;
    }
    bool is_signed = dtype_kind(to->dtype) == 'i';
    double end = ldexp(1, bits - is_signed);
    if (!(value >= (is_signed ? -end : 0) && value < end && value == floor(value))) return false;
    tensor_set_value(to, index, value);
    return true;
}

enum status tensor_convert(struct tensor *tensor, enum dtype dtype, struct allocator *allocator,
                           struct error *error) {
    if (tensor->dtype == dtype || dtype_kind(dtype) == 'f')
        return tensor_to_float(tensor, dtype, allocator, error);
    struct tensor converted = *tensor;
    converted.dtype = dtype;
    TRY(tensor_allocate(&converted, allocator, error));
    size_t count = tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        if (convert_value(tensor, &converted, i)) continue;
        tensor_free(&converted);
        return FAIL(error, ST_BAD_ARRAY,
                    "the array holds %.17g, but the model takes %s; send values of that type",
                    tensor_value(tensor, i), dtype_name(dtype));
    }
    tensor_free(tensor);
    *tensor = converted;
    return ST_OK;
}

enum status tensor_copy(struct tensor *copy, const struct tensor *tensor,
                        struct allocator *allocator, struct error *error) {
    *copy = *tensor;
    TRY(tensor_allocate(copy, allocator, error));
    if (tensor->data) memcpy(copy->data, tensor->data, tensor_bytes(tensor));
    return ST_OK;
}

bool tensor_is_finite(const struct tensor *tensor) {
    size_t count = tensor_count(tensor);
    int finite = 1; /* With no early exit the loops vectorise. */
    if (tensor->dtype == DT_FLOAT16)
        for (size_t i = 0; i < count; i++)
            finite &= (((uint16_t *)tensor->data)[i] & 0x7C00) != 0x7C00;
    if (tensor->dtype == DT_FLOAT32)
        for (size_t i = 0; i < count; i++) finite &= fabsf(((float *)tensor->data)[i]) <= FLT_MAX;
    if (tensor->dtype == DT_FLOAT64)
        for (size_t i = 0; i < count; i++) finite &= fabs(((double *)tensor->data)[i]) <= DBL_MAX;
    return finite;
}

void tensor_free(struct tensor *tensor) {
    if (tensor->owner) tensor->owner->release(tensor->owner, tensor->data);
    tensor->data = NULL;
    tensor->owner = NULL;
}
