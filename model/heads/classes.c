/* The classes head: one logit for each class, to the best classes and their scores. */
#include "model/heads/evidence.h"
#include "model/heads/scores.h"

#include <math.h>
#include <stddef.h>

enum { MANY_CLASSES = 8 };
#define SATURATED 1e-3F /* this near to 0 or 1, as a huge input leaves a sigmoid */
#define SMALL_LOGIT                                                                                \
    0.4F /* an untrained network's logits stay below this, and its sigmoids do not */

static enum status find_logits(const struct head_call *call, struct head_source *source,
                               struct error *error) {
    TRY(head_find_source(call, "logits", call->options->classes.logits, 0, source, error));
    if (!head_is_vector(source->tensor))
        return FAIL_SOURCE(error, source, "the classes head needs one value for each class");
    return head_check_labels(call, source, (int64_t)tensor_count(source->tensor), error);
}

static void inspect_classes(const struct yolo_hints *metadata, const struct engine_facts *facts,
                            union head_options *options) {
    (void)metadata;
    options->classes.hints = facts->hints;
}

static enum status settle_classes(const struct head_call *call, union head_options *settled,
                                  struct error *error) {
    struct classes_options *options = &settled->classes;
    struct head_source source;
    struct evidence evidence;
    TRY(find_logits(call, &source, error));
    size_t classes = tensor_count(source.tensor);
    bool are_scores = options->activation == ACTIVATION_NONE;
    TRY(evidence_gather(call, &source, are_scores ? PROBE_HUGE : PROBE_COUNT, classes, &evidence,
                        error));
    if (are_scores) return score_check_both(&source, evidence.least, evidence.most, error);

    /* A sigmoid may also be a gate inside the network, and a softmax its attention. A few logits,
     * or those of a single input, may lie within 0..1 by chance. A softmax that has lost its
     * background class, or was quantised, does not sum to 1. */
    bool has_activation =
        options->hints.has_sigmoid || (options->hints.has_softmax && classes >= MANY_CLASSES);
    bool may_be_scores = has_activation && evidence.is_bounded && evidence.most > 0;
    bool fills_range = call->probe && evidence_fills_range(&evidence);
    bool saturates = evidence.least < SATURATED || evidence.most > 1 - SATURATED;
    bool is_no_chance = classes >= MANY_CLASSES || fills_range || saturates ||
                        (classes > 2 && evidence.most > SMALL_LOGIT);
    are_scores = evidence.is_softmax || (may_be_scores && call->probe && is_no_chance);
    if (options->activation != ACTIVATION_AUTO)
        return are_scores ? evidence_refuse_twice(&source, error) : ST_OK;
    if (!are_scores && (may_be_scores || fills_range))
        return FAIL_KEY(error, &source, "activation",
                        "its values are all from 0 to 1, so use none if they are probabilities, or "
                        "softmax or sigmoid if they are logits");
    options->activation = are_scores ? ACTIVATION_NONE : ACTIVATION_SOFTMAX;
    return ST_OK;
}

static enum status rank_classes(const struct head_call *call, const struct classes_options *options,
                                const struct head_source *source, const struct tensor *tensor,
                                struct ranking *ranking, struct error *error) {
    const float *logits = tensor->data;
    size_t count = tensor_count(tensor);
    TRY(ranking_init(ranking, (size_t)options->top_k < count ? (size_t)options->top_k : count,
                     call->allocator, error));
    struct scorer scorer = scorer_make(options->activation, logits, count);
    for (size_t i = 0; i < count; i++) {
        float score = score_clamp(scorer_score(&scorer, logits[i]));
        if (isnan(score) && call->has_finite_input) return score_refuse_nan(source, error);
        /* A threshold of 0 also keeps a score that has underflowed. */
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
    TRY(find_logits(call, &source, error));
    union head_options own = *call->options;
    const struct classes_options *options = &own.classes;
    if (options->activation == ACTIVATION_AUTO) TRY(settle_classes(call, &own, error));
    if (tensor_count(source.tensor) == 1 && options->activation == ACTIVATION_SOFTMAX)
        return FAIL_KEY(error, &source, "activation",
                        "the softmax of one value is always 1, so use sigmoid");
    struct tensor logits;
    struct ranking ranking = {0};
    enum status status = head_read_floats(call, &source, &logits, error);
    if (status == ST_OK && options->activation == ACTIVATION_NONE)
        status = score_check_all(&source, &logits, SCORE_ROUNDING, error);
    if (status == ST_OK) status = rank_classes(call, options, &source, &logits, &ranking, error);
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
                                  .inspect = inspect_classes,
                                  .settle = settle_classes,
                                  .apply = apply_classes,
                                  .draw = draw_classes};
