/* A TensorProto's type, shape and data, wherever the file keeps that. */
#include "runtime/graph/onnx/file.h"

#include <inttypes.h>
#include <string.h>

enum scalar_type onnx_type(struct arena *arena, int64_t number, const char *user) {
#define TYPE(theirs, ours)                                                                         \
    case ONNX__TENSOR_PROTO__DATA_TYPE__##theirs: return SCALAR_##ours
    switch (number) {
        TYPE(FLOAT, FLOAT32);
        TYPE(DOUBLE, FLOAT64);
        TYPE(FLOAT16, FLOAT16);
        TYPE(BFLOAT16, BFLOAT16);
        TYPE(BOOL, BOOL);
        TYPE(INT8, INT8);
        TYPE(INT16, INT16);
        TYPE(INT32, INT32);
        TYPE(INT64, INT64);
        TYPE(UINT8, UINT8);
        TYPE(UINT16, UINT16);
        TYPE(UINT32, UINT32);
        TYPE(UINT64, UINT64);
    default:
        arena_refuse(arena, "its %s has ONNX's element type %" PRId64 ", which is not supported",
                     user, number);
    }
#undef TYPE
}

/* Without raw_data, the values are in the narrowest of the lists that can hold them. */
static void pack_list(struct onnx_file *file, Onnx__TensorProto *tensor, const struct view *view) {
    const void *list = tensor->int32_data;
    size_t count = tensor->n_int32_data, step = 4, size = scalar_bytes(view->type);
    if (view->type == SCALAR_FLOAT32) {
        list = tensor->float_data, count = tensor->n_float_data;
    } else if (view->type == SCALAR_FLOAT64) {
        list = tensor->double_data, count = tensor->n_double_data, step = 8;
    } else if (view->type == SCALAR_INT64) {
        list = tensor->int64_data, count = tensor->n_int64_data, step = 8;
    } else if (view->type == SCALAR_UINT32 || view->type == SCALAR_UINT64) {
        list = tensor->uint64_data, count = tensor->n_uint64_data, step = 8;
    }
    char *raw = onnx_make_room(file, tensor, count * size);
    for (size_t i = 0; i < count; i++) memcpy(raw + i * size, (const char *)list + i * step, size);
}

struct view onnx_tensor(struct onnx_file *file, Onnx__TensorProto *tensor) {
    struct arena *arena = file->arena;
    const char *name = arena_printf(arena, "tensor \"%.200s\"", tensor->name);
    if (tensor->n_dims > TENSOR_MAX_RANK)
        arena_refuse(arena, "its %s has more than %d axes", name, TENSOR_MAX_RANK);
    struct view view = {onnx_type(arena, tensor->data_type, name), (int)tensor->n_dims};
    int64_t extent = (int64_t)scalar_bytes(view.type); /* an axis of 0 must not hide an overflow */
    for (int i = 0; i < view.rank; i++) {
        view.shape[i] = tensor->dims[i];
        if (view.shape[i] < 0 ||
            __builtin_mul_overflow(extent, view.shape[i] ? view.shape[i] : 1, &extent))
            arena_refuse(arena, "its %s has an impossible shape", name);
    }
    view_set_dense(&view);
    size_t bytes = view_count(&view) * scalar_bytes(view.type);

    if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        onnx_read_external(file, tensor, bytes);
    else if (!tensor->raw_data.data)
        pack_list(file, tensor, &view);
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT;
    if (tensor->raw_data.len != bytes)
        arena_refuse(arena, "its %s has %zu bytes of data, but its shape needs %zu", name,
                     tensor->raw_data.len, bytes);
    for (size_t i = 0; view.type == SCALAR_BOOL && i < bytes; i++)
        tensor->raw_data.data[i] = tensor->raw_data.data[i] != 0;
    view.data = tensor->raw_data.data;
    return view;
}
