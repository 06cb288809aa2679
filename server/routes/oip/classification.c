#include "server/routes/oip/classification.h"

#include "proto/json/write.h"
#include "proto/oip/input.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct candidate {
    double value;
    int64_t position;
};

/* NaN goes last, and a tie goes to the earlier. */
static int compare_candidates(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    if (isnan(a->value) != isnan(b->value)) return isnan(a->value) ? 1 : -1;
    if (a->value > b->value || a->value < b->value) return a->value > b->value ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

bool classification_is_of_head(const struct model *model, const char *output) {
    return model->manifest.head == &head_classes && strcmp(output, "scores") == 0;
}

static const struct labels *labels_of(const struct model *model, const char *output) {
    if (classification_is_of_head(model, output)) return &model->manifest.labels;
    const struct tensor_spec *declared = tensor_specs_find(&model->interface.outputs, output);
    return declared ? declared->labels : NULL;
}

static void write_class(const struct tensor *values, int64_t position, int64_t index,
                        const struct labels *labels, struct buffer *text) {
    struct tensor value = {values->dtype,
                           .data = (char *)values->data + position * dtype_size(values->dtype)};
    if (dtype_kind(value.dtype) == 'f')
        buffer_printf(text, "%f", tensor_value(&value, 0));
    else
        json_write_flat(text, &value);
    buffer_printf(text, ":%" PRId64, index);
    if (labels && index < labels->count && *labels->names[index])
        buffer_printf(text, ":%s", labels->names[index]);
}

enum status classification_write(const struct model *model, const struct result *result,
                                 const struct named_tensor *output, int64_t wanted,
                                 struct buffer *strings, int64_t *count, struct error *error) {
    if (output->is_text || output->tensor.dtype == DT_BOOL)
        return FAIL(error, ST_BAD_PARAMETER,
                    "the output %s holds no numbers to classify by; ask for it plainly",
                    output->name);
    const int64_t *indices = classification_is_of_head(model, output->name)
                                 ? result_find(result, "indices")->tensor.data
                                 : NULL;
    const struct labels *labels = labels_of(model, output->name);
    int64_t total = (int64_t)tensor_count(&output->tensor);
    struct tensor space = {DT_UINT8, 2, {total, sizeof(struct candidate)}};
    TRY(tensor_allocate(&space, strings->allocator, error));
    struct candidate *candidates = space.data;
    for (int64_t i = 0; i < total; i++)
        candidates[i] = (struct candidate){tensor_value(&output->tensor, i), i};
    qsort(candidates, total, sizeof *candidates, compare_candidates);

    struct buffer text = {0};
    *count = wanted < total ? wanted : total;
    for (int64_t i = 0; i < *count; i++) {
        int64_t position = candidates[i].position;
        text.size = 0;
        write_class(&output->tensor, position, indices ? indices[position] : position, labels,
                    &text);
        oip_append_element(strings, (struct slice){text.data, text.size});
    }
    strings->failed |= text.failed;
    buffer_free(&text);
    tensor_free(&space);
    return ST_OK;
}
