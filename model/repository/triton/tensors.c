#include "model/repository/triton/tensors.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_ELEMENTS (INT64_C(1) << 40)

static enum status read_dims(const struct pbtxt *message, const char *key, struct dims *dims,
                             struct error *error) {
    int64_t elements = 1;
    *dims = (struct dims){0};
    for (EACH_PBTXT(field, message, key)) {
        int64_t length = 0;
        pbtxt_to_integer(field, &length);
        if (length != -1 && length < 1)
            return FAIL_AT(error, field, "each of %s must be 1 or more, or -1 for any, not %s", key,
                           field->text);
        if (dims->rank == TENSOR_MAX_RANK - 1 || length > MAX_ELEMENTS / elements)
            return FAIL_AT(error, field, "%s may have at most %d axes and 2^40 elements", key,
                           TENSOR_MAX_RANK - 1);
        elements *= llabs(length);
        dims->lengths[dims->rank++] = length;
    }
    return ST_OK;
}

/* The elements from *axis up to the next free one, where it stops. */
static int64_t count_run(const struct dims *dims, int *axis) {
    int64_t elements = 1;
    while (*axis < dims->rank && dims->lengths[*axis] > 0) elements *= dims->lengths[(*axis)++];
    return elements;
}

/* Triton's rule, which keeps each free length on an axis of its own. */
static bool can_reshape(const struct dims *from, const struct dims *to) {
    for (int i = 0, k = 0;; i++, k++) {
        if (count_run(from, &i) != count_run(to, &k)) return false;
        if (i == from->rank || k == to->rank) return i == from->rank && k == to->rank;
    }
}

static enum status read_shapes(const struct pbtxt *field, struct bound_tensor *terms,
                               struct error *error) {
    const struct pbtxt *reshape = pbtxt_find(field, "reshape");
    TRY(read_dims(field, "dims", &terms->outer, error));
    if (!terms->outer.rank)
        return FAIL_AT(error, field, "%s needs dims; for one number, give [1]", terms->name);
    terms->inner = terms->outer;
    terms->is_reshaped = reshape != NULL;
    if (!reshape) return ST_OK;
    TRY(read_dims(reshape, "shape", &terms->inner, error));
    if (can_reshape(&terms->outer, &terms->inner)) return ST_OK;
    return FAIL_AT(error, reshape,
                   "the dims and the reshape of %s must have as many elements, before and after "
                   "each -1",
                   terms->name);
}

static enum status read_type(const struct pbtxt *field, struct triton_tensor *tensor,
                             struct error *error) {
    const char *name = triton_data_types[schema_choice(field, "data_type", triton_data_types)];
    if (strcmp(name, "TYPE_STRING") == 0)
        return FAIL_AT(error, pbtxt_find(field, "data_type"),
                       "data_type TYPE_STRING is not supported: a model takes and returns only "
                       "tensors of numbers, so %s must be one",
                       tensor->terms.name);
    if (!datatype_find(name + strlen("TYPE_"), &tensor->datatype))
        return FAIL_AT(error, field, "%s needs a data_type", tensor->terms.name);
    tensor->terms.dtype = datatype_storage(tensor->datatype);
    return ST_OK;
}

static enum status read_tensor(const struct pbtxt *field, struct triton_tensor *tensor,
                               struct error *error) {
    const char *name = pbtxt_text(field, "name");
    if (!*name || strlen(name) >= TENSOR_NAME_BYTES)
        return FAIL_AT(error, field, "each %s needs a name of 1 to %d bytes", field->key,
                       TENSOR_NAME_BYTES - 1);
    memcpy(tensor->terms.name, name, strlen(name) + 1);
    TRY(read_type(field, tensor, error));
    TRY(read_shapes(field, &tensor->terms, error));
    tensor->format = schema_choice(field, "format", triton_formats);
    tensor->optional = schema_bool(field, "optional");
    tensor->label_file = pbtxt_text(field, "label_filename");
    if (tensor->format == FORMAT_NONE || tensor->terms.outer.rank == 3) return ST_OK;
    return FAIL_AT(error, field, "%s has the format %s, and so needs three dims", name,
                   triton_formats[tensor->format]);
}

/* -1 unless only digits follow its first two underscores. */
static int index_in(const char *name) {
    const char *mark = strstr(name, "__");
    if (!mark || !mark[2] || mark[2 + strspn(mark + 2, "0123456789")]) return -1;
    long index = strtol(mark + 2, NULL, 10);
    return index < INT32_MAX ? (int)index : INT32_MAX;
}

enum status triton_tensors_read(const struct pbtxt *root, const char *key, int most,
                                struct triton_tensors *tensors, struct error *error) {
    int count = 0;
    for (EACH_PBTXT(field, root, key))
        if (++count > most) return FAIL_AT(error, field, "there may be at most %d %ss", most, key);
    *tensors = (struct triton_tensors){calloc(count + 1, sizeof *tensors->items), 0, true};
    if (!tensors->items) return FAIL_MEMORY(error);
    for (EACH_PBTXT(field, root, key)) {
        struct triton_tensor *tensor = &tensors->items[tensors->count];
        TRY(read_tensor(field, tensor, error));
        for (int i = 0; i < tensors->count; i++)
            if (strcmp(tensors->items[i].terms.name, tensor->terms.name) == 0)
                return FAIL_AT(error, field, "two %ss are named %s", key, tensor->terms.name);
        tensors->are_numbered &= index_in(tensor->terms.name) >= 0;
        tensors->count++;
    }
    for (int i = 0; i < count; i++) {
        struct bound_tensor *terms = &tensors->items[i].terms;
        terms->position = tensors->are_numbered ? index_in(terms->name) : i;
    }
    return ST_OK;
}

void triton_tensors_free(struct triton_tensors *tensors) {
    for (int i = 0; i < tensors->count; i++) labels_free(&tensors->items[i].labels);
    free(tensors->items);
    *tensors = (struct triton_tensors){0};
}

void dims_describe(const struct dims *dims, struct buffer *out) {
    buffer_append_text(out, "[");
    for (int i = 0; i < dims->rank; i++)
        buffer_printf(out, "%s%" PRId64, i ? ", " : "", dims->lengths[i]);
    buffer_append_text(out, "]");
}
