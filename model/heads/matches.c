/* The heads whose result is the matches between two sets of keypoints: one for a learned matcher,
 * and one for the nearest neighbours that the engine finds. */
#include "model/heads/outputs.h"
#include "model/match/features.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

struct match {
    int64_t indices[2];
    float score;
};

enum status head_write_matches(const struct head_call *call, const struct buffer *found,
                               struct result *result, struct error *error) {
    if (found->failed) return FAIL_MEMORY(error);
    const struct match *list = (const struct match *)found->data;
    int64_t count = (int64_t)(found->size / sizeof *list);
    int sides = call->pair ? 2 : 0;
    struct named_tensor layouts[] = {{"keypoints0"},
                                     {"keypoints1"},
                                     {"matches", {DT_INT64, 2, .shape = {count, 2}}},
                                     {"scores", {DT_FLOAT32, 1, .shape = {count}}}};
    for (int i = 0; i < sides; i++)
        layouts[i].tensor =
            (struct tensor){DT_FLOAT32, 2, .shape = {features_count(call->pair->sides[i]), 2}};
    TRY(head_allocate(call, layouts + 2 - sides, sides + 2, result, error));
    const struct named_tensor *outputs = result->outputs;
    for (int i = 0; i < sides; i++)
        if (tensor_count(&outputs[i].tensor))
            memcpy(outputs[i].tensor.data, call->pair->sides[i]->keypoints.data,
                   tensor_bytes(&outputs[i].tensor));
    for (int64_t i = 0; i < count; i++) {
        memcpy((int64_t *)outputs[sides].tensor.data + 2 * i, list[i].indices,
               sizeof list->indices);
        ((float *)outputs[sides + 1].tensor.data)[i] = list[i].score;
    }
    return ST_OK;
}

/* Between descriptors of length 1. With only one candidate, the second is infinitely far. */
static double squared_distance(float similarity) {
    return fmax(0, 2 - 2. * similarity);
}

static bool passes_ratio(const struct neighbours *found, double ratio) {
    return ratio >= 1 ||
           squared_distance(found->best) < ratio * ratio * squared_distance(found->second);
}

static enum status apply_nearest(const struct head_call *call, struct result *result,
                                 struct error *error) {
    const struct match_options *options = &call->pair->options;
    const struct neighbours *forth = call->outputs[0].tensor.data,
                            *back = call->outputs[1].tensor.data;
    struct buffer found = {.allocator = call->allocator};
    for (int64_t i = 0; i < call->outputs[0].tensor.shape[0]; i++) {
        int32_t other = forth[i].index;
        if (other >= 0 && other < call->outputs[1].tensor.shape[0] && back[other].index == i &&
            passes_ratio(&forth[i], options->ratio) && passes_ratio(&back[other], options->ratio) &&
            !(sqrt(squared_distance(forth[i].best)) > options->max_distance))
            buffer_append(&found, &(struct match){{i, other}, forth[i].best}, sizeof(struct match));
    }
    enum status status = head_write_matches(call, &found, result, error);
    buffer_free(&found);
    return status;
}

const struct head head_nearest = {.apply = apply_nearest};

static enum status list_matches(const struct head_call *call, struct buffer *found,
                                struct error *error) {
    const struct matches_options *options = &call->options->matches;
    struct head_source indices, scores;
    TRY(head_find_source(call, "matches", options->matches, 0, &indices, error));
    TRY(head_find_source(call, "scores", options->scores, 1, &scores, error));
    int64_t count = indices.tensor->shape[0];
    if (indices.tensor->rank != 1 || dtype_kind(indices.tensor->dtype) != 'i' ||
        (call->pair && count != features_count(call->pair->sides[0])))
        return FAIL_SOURCE(
            error, &indices,
            "the matches head needs an index, or -1, for each of the first keypoints");
    if (scores.tensor->rank != 1 || scores.tensor->shape[0] != count)
        return FAIL_SOURCE(error, &scores,
                           "the matches head needs a score for each of the first keypoints");
    for (int64_t i = 0; i < count; i++) {
        double other = tensor_value(indices.tensor, i), score = tensor_value(scores.tensor, i);
        if (other >= (call->pair ? (double)features_count(call->pair->sides[1]) : INT32_MAX))
            return FAIL_SOURCE(error, &indices, "it holds an index beyond the second keypoints");
        if (other >= 0 && score > options->threshold)
            buffer_append(found, &(struct match){{i, (int64_t)other}, (float)score},
                          sizeof(struct match));
    }
    return ST_OK;
}

static enum status apply_matches(const struct head_call *call, struct result *result,
                                 struct error *error) {
    struct buffer found = {.allocator = call->allocator};
    enum status status = list_matches(call, &found, error);
    if (status == ST_OK) status = head_write_matches(call, &found, result, error);
    buffer_free(&found);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct matches_options, member)
enum { MANIFEST_ONLY_OPTIONS = 4 };

static const struct field fields[] = {
    {OPTION(extractor, FIELD_TEXT), .high = TENSOR_NAME_BYTES, .required = true},
    {OPTION(matches, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(scores, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(threshold, FIELD_REAL), .low = 0, .high = 1, .initial = "0.1"},
    [MANIFEST_ONLY_OPTIONS] = {0},
};

const struct head head_matches = {.name = "matches",
                                  .options = fields,
                                  .parameters = fields + MANIFEST_ONLY_OPTIONS,
                                  .fixed_axes = FIXED_BUT_FIRST,
                                  .min_side = 1,
                                  .apply = apply_matches};
