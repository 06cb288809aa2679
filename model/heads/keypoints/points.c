/* The layout of a model that finds its own points. */
#include "model/heads/keypoints/parts.h"
#include "model/match/unit_length.h"

#include <stdlib.h>
#include <string.h>

enum { KEYPOINTS, SCORES, DESCRIPTORS, OUTPUT_COUNT };

struct candidate {
    float score;
    int row;
};

/* With no name in the manifest, the output that is called like the key, or else that position. */
static enum status find_output(const struct head_call *call, const char *key, const char *name,
                               int position, struct head_source *source, struct error *error) {
    for (int i = 0; !*name && i < call->output_count; i++)
        if (strcmp(call->outputs[i].name, key) == 0) name = key;
    if (!*name && position >= call->output_count) name = key;
    return head_find_source(call, key, name, position, source, error);
}

static enum status read_outputs(const struct head_call *call, struct tensor floats[OUTPUT_COUNT],
                                struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    struct head_source sources[OUTPUT_COUNT];
    TRY(find_output(call, "keypoints", options->keypoints, KEYPOINTS, &sources[KEYPOINTS], error));
    TRY(find_output(call, "scores", options->scores, SCORES, &sources[SCORES], error));
    TRY(find_output(call, "descriptors", options->descriptors, DESCRIPTORS, &sources[DESCRIPTORS],
                    error));
    const struct tensor *points = sources[KEYPOINTS].tensor, *scores = sources[SCORES].tensor;
    const struct tensor *descriptors = sources[DESCRIPTORS].tensor;
    if (points->rank != 2 || points->shape[1] != 2 || points->shape[0] > INT32_MAX)
        return FAIL_SOURCE(error, &sources[KEYPOINTS], "the points layout needs [K, 2]");
    if (scores->rank != 1 || scores->shape[0] != points->shape[0])
        return FAIL_SOURCE(error, &sources[SCORES],
                           "the points layout needs one score for each keypoint");
    if (descriptors->rank != 2 || descriptors->shape[0] != points->shape[0] ||
        descriptors->shape[1] > INT32_MAX)
        return FAIL_SOURCE(error, &sources[DESCRIPTORS],
                           "the points layout needs one row for each keypoint");
    for (int i = 0; i < OUTPUT_COUNT; i++)
        TRY(head_read_floats(call, &sources[i], &floats[i], error));
    return ST_OK;
}

static struct position position_at(const struct head_call *call, const struct tensor *points,
                                   size_t row) {
    const float *point = (const float *)points->data + 2 * row;
    if (call->options->keypoints.coordinates == KEYPOINTS_PIXELS)
        return (struct position){point[0], point[1]};
    return (struct position){(point[0] + 1.) / 2 * (call->map->seen_width - 1),
                             (point[1] + 1.) / 2 * (call->map->seen_height - 1)};
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;
    return a->score == b->score ? a->row - b->row : a->score > b->score ? -1 : 1;
}

static enum status write_best(const struct head_call *call,
                              const struct tensor floats[OUTPUT_COUNT], struct buffer *found,
                              struct result *result, struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    for (int row = 0; row < floats[SCORES].shape[0]; row++) {
        float score = ((const float *)floats[SCORES].data)[row];
        struct position at = position_at(call, &floats[KEYPOINTS], row);
        if (options->activation == KEYPOINTS_SIGMOID) score = 1 / (1 + expf(-score));
        if (score > (float)options->threshold && isfinite(at.x + at.y) &&
            !keypoint_is_in_padding(call->map, at))
            buffer_append(found, &(struct candidate){score, row}, sizeof(struct candidate));
    }
    if (found->failed) return FAIL_MEMORY(error);
    struct candidate *best = (struct candidate *)found->data;
    size_t count = found->size / sizeof *best;
    if (count) qsort(best, count, sizeof *best, compare_candidates);
    if (count > (size_t)options->max_keypoints) count = options->max_keypoints;

    int depth = (int)floats[DESCRIPTORS].shape[1];
    TRY(keypoints_allocate(call, count, depth, result, error));
    const struct named_tensor *outputs = result->outputs;
    for (size_t i = 0; i < count; i++) {
        keypoint_write(call->map, position_at(call, &floats[KEYPOINTS], best[i].row),
                       (float *)outputs[KEYPOINTS].tensor.data + 2 * i);
        ((float *)outputs[SCORES].tensor.data)[i] = best[i].score;
        vector_normalize(tensor_row(&floats[DESCRIPTORS], best[i].row).data, depth,
                         (float *)outputs[DESCRIPTORS].tensor.data + i * depth);
    }
    return ST_OK;
}

enum status keypoints_of_points(const struct head_call *call, struct result *result,
                                struct error *error) {
    struct tensor floats[OUTPUT_COUNT] = {0};
    struct buffer found = {.allocator = call->allocator};
    enum status status = read_outputs(call, floats, error);
    if (status == ST_OK) status = write_best(call, floats, &found, result, error);
    for (int i = 0; i < OUTPUT_COUNT; i++) tensor_free(&floats[i]);
    buffer_free(&found);
    return status;
}

static bool pass(const struct number_specs *specs, const char *name, double value,
                 struct engine_numbers *numbers) {
    int index = numbers_find(specs, name);
    if (index < 0) return false;
    numbers->given |= 1U << index;
    numbers->values[index] = value;
    return true;
}

enum status keypoints_pass_arguments(const union head_options *options,
                                     const union head_options *defaults,
                                     const struct number_specs *specs,
                                     struct engine_numbers *numbers, struct error *error) {
    const struct keypoints_options *own = &options->keypoints, *usual = &defaults->keypoints;
    if (own->layout != KEYPOINTS_POINTS) return ST_OK;
    pass(specs, "max_keypoints", fmin((double)own->max_keypoints, INT32_MAX), numbers);
    pass(specs, "threshold", own->threshold, numbers);
    bool has_radius = pass(specs, "nms_radius", (double)own->nms_radius, numbers);
    bool has_subpixel = pass(specs, "subpixel", own->subpixel, numbers);
    const char *idle = !has_radius && own->nms_radius != usual->nms_radius ? "nms_radius"
                       : !has_subpixel && own->subpixel != usual->subpixel ? "subpixel"
                                                                           : NULL;
    if (!idle) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER,
                "%s has no effect, since this model finds its own points; leave it out", idle);
}
