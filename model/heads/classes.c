/* The classes head: one logit for each class, to the best classes and their scores. */
#include "model/heads/outputs.h"
#include "model/heads/scores.h"

#include <math.h>
#include <stddef.h>

/* Axes of length 1 do not count: a convolutional classifier may end in [C, 1, 1]. */
static bool is_vector(const struct tensor *tensor) {
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++) long_axes += tensor->shape[axis] > 1;
    return long_axes <= 1 && tensor_count(tensor) > 0;
}

static enum activation activation_of(const struct classes_options *options) {
    return options->activation == ACTIVATION_AUTO ? ACTIVATION_SOFTMAX : options->activation;
}

static enum status check_logits(const struct head_call *call, struct head_source source,
                                struct error *error) {
    if (!is_vector(source.tensor))
        return FAIL_SOURCE(error, &source, "the classes head needs one value for each class");
    size_t classes = tensor_count(source.tensor);
    if (classes == 1 && activation_of(&call->options->classes) == ACTIVATION_SOFTMAX) {
        source.key = "activation";
        return FAIL_SOURCE(error, &source, "the softmax of one value is always 1, so use sigmoid");
    }
    return head_check_labels(call, &source, (int64_t)classes, error);
}

static enum status rank_classes(const struct head_call *call, const struct tensor *tensor,
                                struct ranking *ranking, struct error *error) {
    const struct classes_options *options = &call->options->classes;
    const float *logits = tensor->data;
    size_t count = tensor_count(tensor);
    TRY(ranking_init(ranking, (size_t)options->top_k < count ? (size_t)options->top_k : count,
                     call->allocator, error));
    struct scorer scorer = scorer_make(activation_of(options), logits, count);
    for (size_t i = 0; i < count; i++) {
        float score = scorer_score(&scorer, logits[i]);
        /* A threshold of 0 also keeps a score that has underflowed, and a negative logit. */
        if (options->threshold == 0 ? !isnan(score) : score > (float)options->threshold)
            ranking_offer(ranking, (struct ranked){score, logits[i], .class_index = (int64_t)i});
    }
    ranking_sort(ranking);
    return ST_OK;
}

static enum status write_classes(const struct head_call *call, const struct ranking *ranking,
                                 struct result *result, struct error *error) {
    int64_t count = (int64_t)ranking->count;
    const struct named_tensor layouts[] = {{"indices", {DT_INT64, 1, .shape = {count}}},
                                           {"scores", {DT_FLOAT32, 1, .shape = {count}}}};
    TRY(head_allocate(call, layouts, LENGTH(layouts), result, error));
    int64_t *indices = result->outputs[0].tensor.data;
    float *scores = result->outputs[1].tensor.data;
    for (int64_t i = 0; i < count; i++) {
        indices[i] = ranking->entries[i].class_index;
        scores[i] = ranking->entries[i].score;
    }
    return head_write_labels(call, &result->outputs[0].tensor, result, error);
}

static enum status apply_classes(const struct head_call *call, struct result *result,
                                 struct error *error) {
    struct head_source source;
    TRY(head_find_source(call, "logits", call->options->classes.logits, 0, &source, error));
    TRY(check_logits(call, source, error));
    struct tensor logits;
    struct ranking ranking = {0};
    enum status status = head_read_floats(call, &source, &logits, error);
    if (status == ST_OK) status = rank_classes(call, &logits, &ranking, error);
    if (status == ST_OK) status = write_classes(call, &ranking, result, error);
    ranking_free(&ranking);
    tensor_free(&logits);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct classes_options, member)
enum { MANIFEST_ONLY_OPTIONS = 2 };

static const struct field fields[] = {
    {OPTION(logits, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(activation, FIELD_CHOICE), .choices = activation_names},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(top_k, FIELD_INTEGER), .low = 1, .high = INT32_MAX,
                               .word = "all", .word_value = INT64_MAX, .initial = "5"},
    {OPTION(threshold, FIELD_REAL), .low = 0, .high = 1},
    {0},
};

const struct head head_classes = {.name = "classes",
                                  .options = fields,
                                  .parameters = fields + MANIFEST_ONLY_OPTIONS,
                                  .takes_labels = true,
                                  .fixed_axes = FIXED_NONE,
                                  .min_side = 1,
                                  .apply = apply_classes,
                                  .draw = draw_classes};
