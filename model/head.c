/* The list of heads, and the raw one, which returns the model's outputs as they are. */
#include "model/head.h"

#include <string.h>

static enum status apply_raw(const struct head_call *call, struct result *result,
                             struct error *error) {
    TRY(result_reserve(result, call->output_count, error));
    for (int i = 0; i < call->output_count; i++) {
        struct tensor *copy = &result->outputs[i].tensor;
        result->outputs[i] = call->outputs[i];
        TRY(tensor_allocate(copy, call->allocator, error));
        TRY(staging_download(call->staging, copy->data, call->outputs[i].tensor.data,
                             tensor_bytes(copy), error));
    }
    return ST_OK;
}

static const struct field no_fields[] = {{0}};

const struct head head_raw = {.name = "raw",
                              .options = no_fields,
                              .parameters = no_fields,
                              .min_side = 1,
                              .apply = apply_raw};

enum status head_find(const char *name, const struct head **head, struct error *error) {
    static const struct head *const heads[] = {&head_raw, &head_keypoints, NULL};
    for (int i = 0; heads[i]; i++) {
        *head = heads[i];
        if (strcmp(heads[i]->name, name) == 0) return ST_OK;
    }
    struct buffer names = {0};
    for (int i = 0; heads[i]; i++) buffer_printf(&names, "%s%s", i ? ", " : "", heads[i]->name);
    error_set(error, ST_BAD_MODEL, "\"type\" must be one of %s, not '%.64s'", buffer_text(&names),
              name);
    buffer_free(&names);
    return ST_BAD_MODEL;
}
