#include "model/heads/outputs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum status head_find_source(const struct head_call *call, const char *key, const char *name,
                             int position, struct head_source *source, struct error *error) {
    for (int i = 0; i < call->output_count; i++) {
        if (*name ? strcmp(call->outputs[i].name, name) != 0 : i != position) continue;
        *source = (struct head_source){&call->outputs[i].tensor, call->outputs[i].name, key};
        return ST_OK;
    }
    struct buffer known = {0};
    for (int i = 0; i < call->output_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", call->outputs[i].name);
    error_set(error, ST_BAD_MODEL,
              "the head needs %s%s, but the model returns only %.400s; correct \"%s\" in the "
              "manifest's head",
              *name ? "the output " : "a second output", name, buffer_text(&known), key);
    buffer_free(&known);
    return ST_BAD_MODEL;
}

void head_explain_source(const struct head_source *source, const char *key, const char *wanted,
                         struct error *error) {
    char shape[TENSOR_TEXT_BYTES];
    error_set(error, ST_BAD_MODEL,
              "the output %s is %s for one item, but %s; correct \"%s\" in the manifest's head",
              source->name, tensor_describe(source->tensor, shape), wanted, key);
}

bool head_is_vector(const struct tensor *tensor) {
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++) long_axes += tensor->shape[axis] > 1;
    return long_axes <= 1 && tensor_count(tensor) > 0;
}

/* In cells, which rounding alone keeps under 1. */
static double misfit(const int64_t *sides, const struct image_map *map) {
    return fabs((double)sides[0] * map->seen_width - (double)sides[1] * map->seen_height) /
           fmax(map->seen_width, map->seen_height);
}

bool head_is_channels_last(const struct tensor *tensor, const struct image_map *map) {
    const int64_t *shape = tensor->shape;
    return tensor->rank == 3 && map->seen_width && shape[0] <= map->seen_height &&
           misfit(shape, map) < fmin(1, misfit(shape + 1, map));
}

enum status head_read_floats(const struct head_call *call, const struct head_source *source,
                             struct tensor *floats, struct error *error) {
    *floats = *source->tensor;
    floats->owner = NULL;
    return tensor_to_float(floats, DT_FLOAT32, call->allocator, error);
}

enum status head_check_labels(const struct head_call *call, const struct head_source *source,
                              int64_t classes, struct error *error) {
    if (call->labels->count == 0 || call->labels->count == classes) return ST_OK;
    char shape[TENSOR_TEXT_BYTES];
    return FAIL(error, ST_BAD_MODEL,
                "the output %s is %s for one item, which makes %" PRId64
                " classes, but there are %d labels; correct \"labels\" in the manifest's head",
                source->name, tensor_describe(source->tensor, shape), classes, call->labels->count);
}

enum status head_allocate(const struct head_call *call, const struct named_tensor *layouts,
                          int count, struct result *result, struct error *error) {
    TRY(result_reserve(result, count + (call->labels->count > 0), error));
    for (int i = 0; i < count; i++) {
        result->outputs[i] = layouts[i];
        TRY(tensor_allocate(&result->outputs[i].tensor, call->allocator, error));
    }
    return ST_OK;
}

enum status head_write_labels(const struct head_call *call, const struct tensor *indices,
                              struct result *result, struct error *error) {
    if (call->labels->count == 0) return ST_OK;
    const int64_t *index = indices->data;
    int64_t count = indices->shape[0];
    size_t row_bytes = 1;
    for (int64_t i = 0; i < count; i++) {
        size_t bytes = strlen(call->labels->names[index[i]]);
        if (bytes > row_bytes) row_bytes = bytes;
    }
    struct named_tensor *labels = &result->outputs[result->output_count - 1];
    *labels = (struct named_tensor){
        "labels", {DT_UINT8, 2, .shape = {count, (int64_t)row_bytes}}, .is_text = true};
    TRY(tensor_allocate(&labels->tensor, call->allocator, error));
    for (int64_t i = 0; i < count; i++)
        strncpy((char *)labels->tensor.data + i * row_bytes, call->labels->names[index[i]],
                row_bytes);
    return ST_OK;
}
