#include "proto/grpc/contents.h"

#include <inttypes.h>

/* One of InferTensorContents' lists. */
struct list {
    const char *name;
    size_t count, item_bytes;
    const void *items;
};

#define LIST(field) ((struct list){#field, typed->n_##field, sizeof *typed->field, typed->field})

static struct list list_for(const Inference__InferTensorContents *typed, enum datatype datatype) {
    switch ((int)datatype) {
    case DT_BOOL: return LIST(bool_contents);
    case DT_INT8:
    case DT_INT16:
    case DT_INT32: return LIST(int_contents);
    case DT_INT64: return LIST(int64_contents);
    case DT_UINT8:
    case DT_UINT16:
    case DT_UINT32: return LIST(uint_contents);
    case DT_UINT64: return LIST(uint64_contents);
    case DT_FLOAT32: return LIST(fp32_contents);
    case DT_FLOAT64: return LIST(fp64_contents);
    case DATATYPE_BYTES: return LIST(bytes_contents);
    default: return (struct list){"raw_input_contents"};
    }
}

static size_t count_all(const Inference__InferTensorContents *typed) {
    return typed->n_bool_contents + typed->n_int_contents + typed->n_int64_contents +
           typed->n_uint_contents + typed->n_uint64_contents + typed->n_fp32_contents +
           typed->n_fp64_contents + typed->n_bytes_contents;
}

/* Each number of 32 bits keeps its low bytes. */
static enum status narrow(struct list list, struct oip_input *input, struct error *error) {
    size_t bytes = datatype_size(input->datatype);
    bool is_signed = input->layout.dtype == DT_INT8 || input->layout.dtype == DT_INT16;
    int64_t span = INT64_C(1) << 8 * bytes, least = is_signed ? -span / 2 : 0;
    char *to = buffer_reserve(&input->decoded, list.count * bytes);
    if (!to) return FAIL_MEMORY(error);
    for (size_t i = 0; i < list.count; i++) {
        int64_t value = is_signed ? ((const int32_t *)list.items)[i]
                                  : (int64_t)((const uint32_t *)list.items)[i];
        if (value < least || value >= least + span)
            return FAIL(error, ST_BAD_ARRAY, "%" PRId64 " does not fit %s; use a wider datatype",
                        value, datatype_name(input->datatype));
        for (size_t byte = 0; byte < bytes; byte++) *to++ = (char)((uint64_t)value >> 8 * byte);
    }
    input->decoded.size = list.count * bytes;
    return ST_OK;
}

static enum status copy(struct list list, struct oip_input *input, struct error *error) {
    if (input->datatype == DATATYPE_BYTES) {
        for (const ProtobufCBinaryData *file = list.items, *end = file + list.count; file < end;
             file++)
            oip_append_element(&input->decoded, (struct slice){(char *)file->data, file->len});
    } else if (list.item_bytes == datatype_size(input->datatype)) {
        buffer_append(&input->decoded, list.items, list.count * list.item_bytes);
    } else {
        TRY(narrow(list, input, error));
    }
    return input->decoded.failed ? FAIL_MEMORY(error) : ST_OK;
}

enum status contents_read(const Inference__InferTensorContents *typed, const struct slice *raw,
                          struct oip_input *input, struct error *error) {
    size_t count = typed ? count_all(typed) : 0;
    if (raw && count)
        return FAIL(error, ST_BAD_ARRAY,
                    "there are both contents and raw_input_contents; keep one");
    input->values = raw ? *raw : (struct slice){""};
    if (!count) return ST_OK;
    struct list list = list_for(typed, input->datatype);
    if (list.count != count)
        return FAIL(error, ST_BAD_ARRAY, "the values of %s must all be in %s",
                    datatype_name(input->datatype), list.name);
    TRY(copy(list, input, error));
    input->values = (struct slice){input->decoded.data, input->decoded.size};
    return ST_OK;
}
