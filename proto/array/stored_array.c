#include "proto/array/stored_array.h"

#include "proto/core/float16.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire formats assume little-endian");

static size_t stored_size(const struct stored_array *array) {
    if (!array->narrow) return dtype_size(array->layout.dtype);
    return array->narrow == NARROW_FLOAT16 || array->narrow == NARROW_BFLOAT16 ? 2 : 1;
}

size_t claimed_count(const struct tensor *layout) {
    size_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        if (__builtin_mul_overflow(count, (size_t)layout->shape[axis], &count)) count = SIZE_MAX;
    return count;
}

enum status stored_array_check(const struct stored_array *array, struct error *error) {
    const struct tensor *layout = &array->layout;
    char shape[TENSOR_TEXT_BYTES];
    struct tensor filled = *layout;
    for (int axis = 0; axis < layout->rank; axis++) filled.shape[axis] += !filled.shape[axis];
    size_t span = claimed_count(&filled); /* of the axes that are not empty */
    bool empty = !claimed_count(layout);
    if (empty && span > EMPTY_ARRAY_MAX_SPAN)
        return FAIL(error, ST_BAD_ARRAY,
                    "the array, %s, is empty, and its other axes may multiply to %d at most",
                    tensor_describe(layout, shape), EMPTY_ARRAY_MAX_SPAN);
    size_t needed = 0;
    if (!empty && __builtin_mul_overflow(span, stored_size(array), &needed)) needed = SIZE_MAX;
    if (needed == array->bytes) return ST_OK;
    return FAIL(
        error, ST_BAD_ARRAY, "the array has %zu bytes of data, too %s for %s; send one whole array",
        array->bytes, needed > array->bytes ? "few" : "many", tensor_describe(layout, shape));
}

/* It has no infinities, and only all ones is NaN. */
static uint32_t widen_e4m3(uint32_t byte) {
    uint32_t sign = byte >> 7 << 31;
    uint32_t magnitude = byte & 127;
    if (magnitude < 8) return sign | float_bits((float)magnitude * 0x1p-9F);
    return sign | (magnitude == 127 ? float_bits(NAN) : (magnitude + (120 << 3)) << 20);
}

static uint32_t widen(enum narrow_float narrow, uint32_t bits) {
    switch (narrow) {
    case NARROW_BFLOAT16: return bits << 16;
    case NARROW_E5M2: return widen_float16(bits << 8);
    case NARROW_E4M3: return widen_e4m3(bits);
    default: return widen_float16(bits);
    }
}

/* Each size is a constant, so that the copy is one move. */
static void copy_value(void *to, const void *from, size_t size) {
    switch (size) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
    }
}

/* Walks the output in C order, and finds each value by its strides in the file. */
static void convert_values(const struct stored_array *array, const struct tensor *tensor) {
    size_t from_size = stored_size(array);
    size_t to_size = dtype_size(tensor->dtype);
    size_t strides[TENSOR_MAX_RANK] = {0};
    size_t stride = from_size;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = array->fortran_order ? i : tensor->rank - 1 - i;
        strides[axis] = stride;
        stride *= (size_t)tensor->shape[axis];
    }
    int64_t index[TENSOR_MAX_RANK] = {0};
    size_t offset = 0;
    uint8_t *to = tensor->data;
    for (size_t count = tensor_count(tensor); count > 0; count--, to += to_size) {
        uint64_t bits = 0;
        copy_value(&bits, array->values + offset, from_size);
        if (array->big_endian) bits = __builtin_bswap64(bits) >> (64 - 8 * from_size);
        if (array->narrow) bits = widen(array->narrow, (uint32_t)bits);
        copy_value(to, &bits, to_size);
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < tensor->shape[axis]) break;
            offset -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static bool needs_converting(const struct stored_array *array) {
    return array->fortran_order || array->big_endian || array->narrow;
}

bool stored_array_view(const struct stored_array *array, struct tensor *view) {
    enum dtype dtype = array->layout.dtype;
    if (needs_converting(array) || dtype == DT_BOOL || (uintptr_t)array->values % dtype_size(dtype))
        return false;
    *view = array->layout;
    view->data = (void *)array->values;
    view->owner = NULL;
    return true;
}

enum status stored_array_load(const struct stored_array *array, struct allocator *allocator,
                              struct tensor *tensor, struct error *error) {
    *tensor = array->layout;
    TRY(tensor_allocate(tensor, allocator, error));
    if (needs_converting(array))
        convert_values(array, tensor);
    else
        memcpy(tensor->data, array->values, array->bytes);
    /* NumPy takes any byte but 0 as true, and libtorch's kernels assume 1. */
    uint8_t *flags = tensor->data;
    size_t flag_count = tensor->dtype == DT_BOOL ? array->bytes : 0;
    for (size_t i = 0; i < flag_count; i++) flags[i] = flags[i] != 0;
    return ST_OK;
}
