/* On a GPU, runtime/torch/gpu/keypoints.cpp does the dense work of SuperPoint's layout, and only
 * the planning and the last step are here. With no plan, the model's outputs are copied to the
 * host. */
#include "model/heads/keypoints/parts.h"

#include <string.h>

/* Beyond this, waiting for the peaks to be counted costs less than copying empty rows back. */
enum { MAX_PLANNED_KEYPOINTS = 8192, MIN_PLANNED_KEYPOINTS = 1024 };

static bool has_padding(const struct image_map *map) {
    return keypoint_is_in_padding(map, (struct position){0, 0}) ||
           keypoint_is_in_padding(map,
                                  (struct position){map->seen_width - 1, map->seen_height - 1});
}

/* Counts are rounded up, so that requests share batches and the manifest's CUDA graphs. */
struct keypoints_plan keypoints_make_plan(const union head_options *options,
                                          const union head_options *defaults,
                                          const struct image_map *map) {
    const struct keypoints_options *fixed = &defaults->keypoints;
    if (fixed->layout != KEYPOINTS_SUPERPOINT || options->keypoints.subpixel)
        return (struct keypoints_plan){0};
    struct keypoints_plan plan = {.radius = (int)options->keypoints.nms_radius,
                                  .border = (int)fixed->border,
                                  .magic_leap = fixed->sampling == SAMPLING_MAGIC_LEAP,
                                  .logits = fixed->logits,
                                  .descriptors = fixed->descriptors};
    /* Any number of the best peaks may lie in the padding, where keypoints_finish_plan drops them.
     */
    int64_t wanted = has_padding(map) ? INT32_MAX : options->keypoints.max_keypoints;
    int64_t count = fixed->max_keypoints;
    if (wanted > MAX_PLANNED_KEYPOINTS) {
        plan.is_counted = true;
        plan.threshold = (float)options->keypoints.threshold;
        count = wanted < INT32_MAX ? wanted : INT32_MAX;
    } else if (wanted > count || count > MAX_PLANNED_KEYPOINTS) {
        for (count = MIN_PLANNED_KEYPOINTS; count < wanted;) count *= 2;
    }
    plan.count = (int)count;
    return plan;
}

static void move_point(const struct result *result, int from, int to) {
    for (int i = 0; from != to && i < result->output_count; i++) {
        struct tensor row = tensor_row(&result->outputs[i].tensor, from);
        if (row.data)
            memcpy(tensor_row(&result->outputs[i].tensor, to).data, row.data, tensor_bytes(&row));
    }
}

/* The points are best first, so the item's own limits only cut the list short. */
void keypoints_finish_plan(const struct head_call *call, struct result *result) {
    const struct keypoints_options *options = &call->options->keypoints;
    float *keypoints = result->outputs[0].tensor.data;
    const struct tensor *scores = &result->outputs[1].tensor;
    int count = 0;
    for (int i = 0; i < scores->shape[0] && count < options->max_keypoints &&
                    ((const float *)scores->data)[i] > (float)options->threshold;
         i++) {
        float *keypoint = keypoints + 2 * (size_t)i;
        struct position at = {keypoint[0], keypoint[1]};
        if (keypoint_is_in_padding(call->map, at)) continue;
        keypoint_write(call->map, at, keypoint);
        move_point(result, i, count++);
    }
    for (int i = 0; i < result->output_count; i++) result->outputs[i].tensor.shape[0] = count;
}
