#include "proto/safetensors.h"

#include "proto/json_write.h"

#include <inttypes.h>
#include <string.h>

#define METADATA_KEY "__metadata__"
enum { LENGTH_BYTES = 8, WIDEST_VALUE_BYTES = 8 };

static const char *const type_names[DT_COUNT] = {
    [DT_BOOL] = "BOOL",  [DT_UINT8] = "U8",    [DT_UINT16] = "U16", [DT_UINT32] = "U32",
    [DT_UINT64] = "U64", [DT_INT8] = "I8",     [DT_INT16] = "I16",  [DT_INT32] = "I32",
    [DT_INT64] = "I64",  [DT_FLOAT32] = "F32", [DT_FLOAT64] = "F64"};

static void write_entry(struct buffer *out, const struct named_tensor *named, size_t offset) {
    const struct tensor *tensor = &named->tensor;
    json_write_string(out, named->name);
    buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":[", type_names[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        buffer_printf(out, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    buffer_printf(out, "],\"data_offsets\":[%zu,%zu]}", offset, offset + tensor_bytes(tensor));
}

/* The format allows no gaps between arrays, so they are aligned by putting wider types first. */
enum status safetensors_write(struct buffer *out, const struct named_tensor *tensors, int count,
                              struct error *error) {
    size_t next_offsets[WIDEST_VALUE_BYTES + 1] = {0}; /* by the size of a value */
    for (int i = 0; i < count; i++) {
        if (strcmp(tensors[i].name, METADATA_KEY) == 0)
            return FAIL(error, ST_BAD_PARAMETER,
                        "safetensors cannot hold an output named " METADATA_KEY "; use format=npz");
        for (size_t narrower = 0; narrower < dtype_size(tensors[i].tensor.dtype); narrower++)
            next_offsets[narrower] += tensor_bytes(&tensors[i].tensor);
    }
    size_t data_bytes = next_offsets[0];

    buffer_append(out, "\0\0\0\0\0\0\0\0{", LENGTH_BYTES + 1);
    for (int i = 0; i < count; i++) {
        size_t *offset = &next_offsets[dtype_size(tensors[i].tensor.dtype)];
        if (i) buffer_append_text(out, ",");
        write_entry(out, &tensors[i], *offset);
        *offset += tensor_bytes(&tensors[i].tensor);
    }
    buffer_printf(out, "}%*s", (int)(-(out->size + 1) % WIDEST_VALUE_BYTES), "");
    if (!buffer_reserve(out, data_bytes)) return FAIL_MEMORY(error);
    uint64_t header_bytes = out->size - LENGTH_BYTES;
    memcpy(out->data, &header_bytes, LENGTH_BYTES);

    for (size_t size = WIDEST_VALUE_BYTES; size > 0; size /= 2)
        for (int i = 0; i < count; i++)
            if (dtype_size(tensors[i].tensor.dtype) == size)
                buffer_append(out, tensors[i].tensor.data, tensor_bytes(&tensors[i].tensor));
    return ST_OK;
}
