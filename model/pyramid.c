#include "model/pyramid.h"

#include "model/preprocess/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_SIDE = 32, SCORES = 1 /* among the head's outputs */ };

struct pyramid {
    struct engine_input first; /* with a copy of its pixels, without any padding */
    struct image_map map;      /* of that input */
    int count, done;           /* levels */
    int64_t points_left;
    struct result levels[MAX_SCALES];
    uint64_t model_ns, head_ns;
};

bool pyramid_is_wanted(const struct job *job) {
    return job->model->manifest.head == &head_keypoints && job->options.head.keypoints.scales > 1;
}

static double shrinkage(int level) {
    return pow(M_SQRT1_2, level);
}

/* What a level leaves unused goes to the smaller ones. */
static enum status set_share(struct job *job) {
    const struct pyramid *pyramid = job->pyramid;
    double sides = 0;
    for (int level = 0; level < pyramid->count - pyramid->done; level++) sides += shrinkage(level);
    if (pyramid->points_left <= INT32_MAX)
        job->options.head.keypoints.max_keypoints =
            (int64_t)ceil((double)pyramid->points_left / sides);
    return job_set_numbers(job);
}

static enum status copy_unpadded(const struct tensor *padded, const struct image_map *map,
                                 struct allocator *allocator, struct tensor *copy,
                                 struct error *error) {
    *copy = image_layout(padded->dtype, lround(map->width / map->scale_x),
                         lround(map->height / map->scale_y), image_channels(padded));
    TRY(tensor_allocate(copy, allocator, error));
    for (int y = 0; y < image_height(copy); y++) {
        struct tensor row = tensor_row(copy, y);
        memcpy(row.data, tensor_row(padded, y).data, tensor_bytes(&row));
    }
    return ST_OK;
}

enum status pyramid_begin(struct job *job) {
    const struct engine_input *input = job->input.tensors.items;
    if (job->input.tensors.count != 1 || !input->is_image)
        return FAIL(&job->error, ST_BAD_PARAMETER,
                    "scales needs one image, and not a prepared array; send the image, or leave "
                    "scales out");
    const struct axis *axes = port_picture_axes(port_of(input));
    if (job->model->manifest.fit.resize != RESIZE_NONE ||
        (input->spec->shape_checked && axes && axes[1].low == axes[1].high))
        return FAIL(&job->error, ST_BAD_PARAMETER,
                    "scales needs a model that takes images of any size; leave it out");
    struct pyramid *pyramid = job->pyramid = malloc(sizeof *pyramid);
    if (!pyramid) return FAIL_MEMORY(&job->error);
    *pyramid = (struct pyramid){*input, job->map, 1,
                                .points_left = job->options.head.keypoints.max_keypoints};
    TRY(copy_unpadded(&input->tensor, &job->map, job->model->allocator, &pyramid->first.tensor,
                      &job->error));
    double side = fmin(image_width(&pyramid->first.tensor), image_height(&pyramid->first.tensor));
    double least =
        input->spec->shape_checked && axes ? fmax(LEAST_SIDE, (double)axes[1].low + 1) : LEAST_SIDE;
    while (pyramid->count < job->options.head.keypoints.scales &&
           side * shrinkage(pyramid->count) >= least)
        pyramid->count++;
    return set_share(job);
}

static enum status prepare_level(struct job *job) {
    const struct pyramid *pyramid = job->pyramid;
    const struct tensor *first = &pyramid->first.tensor;
    struct picture_request request = {job->model->manifest.fit, 1, image_channels(first),
                                      .max_pixels = INT32_MAX, .allocator = job->model->allocator};
    request.fit.short_side = 0;
    request.fit.max_side =
        lround(fmax(image_width(first), image_height(first)) * shrinkage(pyramid->done));
    input_free(&job->input);
    job->input = (struct model_input){{{pyramid->first}, 1}, .finite = tensor_is_finite(first)};
    struct tensor *image = &job->input.tensors.items->tensor;
    image->owner = NULL;
    TRY(picture_prepare(&request, image, &job->map, &job->error));
    job->map.width = pyramid->map.width;
    job->map.height = pyramid->map.height;
    job->map.scale_x *= pyramid->map.scale_x;
    job->map.scale_y *= pyramid->map.scale_y;
    return set_share(job);
}

static int64_t rows_of(const struct result *result) {
    return result->outputs->tensor.shape[0];
}

static float score_at(const struct result *result, int row) {
    return ((const float *)result->outputs[SCORES].tensor.data)[row];
}

/* Each level has its best first, and so has the whole. */
static enum status merge_levels(struct job *job) {
    struct pyramid *pyramid = job->pyramid;
    const struct result *levels = pyramid->levels;
    struct result *whole = &job->result;
    int64_t count = 0;
    for (int i = 0; i < pyramid->done; i++) count += rows_of(&levels[i]);
    TRY(result_reserve(whole, levels->output_count, &job->error));
    for (int k = 0; k < whole->output_count; k++) {
        whole->outputs[k] = levels->outputs[k];
        whole->outputs[k].tensor.shape[0] = count;
        whole->outputs[k].tensor.owner = NULL;
        TRY(tensor_allocate(&whole->outputs[k].tensor, job->model->allocator, &job->error));
    }
    int taken[MAX_SCALES] = {0};
    for (int row = 0; row < count; row++) {
        int best = -1;
        for (int i = 0; i < pyramid->done; i++)
            if (taken[i] < rows_of(&levels[i]) &&
                (best < 0 || score_at(&levels[i], taken[i]) > score_at(&levels[best], taken[best])))
                best = i;
        if (best < 0) break;
        for (int k = 0; k < whole->output_count; k++) {
            struct tensor from = tensor_row(&levels[best].outputs[k].tensor, taken[best]);
            struct tensor to = tensor_row(&whole->outputs[k].tensor, row);
            if (!tensor_same_layout(&from, &to))
                return FAIL(&job->error, ST_BAD_MODEL,
                            "the width of its descriptors follows the image's size");
            memcpy(to.data, from.data, tensor_bytes(&from));
        }
        taken[best]++;
    }
    job->stage_ns[STAGE_QUEUE] -= pyramid->model_ns + pyramid->head_ns -
                                  job->stage_ns[STAGE_MODEL] - job->stage_ns[STAGE_HEAD];
    job->stage_ns[STAGE_MODEL] = pyramid->model_ns;
    job->stage_ns[STAGE_HEAD] = pyramid->head_ns;
    return ST_OK;
}

bool pyramid_advance(struct job *job) {
    struct pyramid *pyramid = job->pyramid;
    if (job_is_over(job)) return false;
    pyramid->levels[pyramid->done++] = job->result;
    pyramid->points_left -= rows_of(&job->result);
    pyramid->model_ns += job->stage_ns[STAGE_MODEL];
    pyramid->head_ns += job->stage_ns[STAGE_HEAD];
    job->result.outputs = NULL;
    job->result.output_count = 0;
    if (pyramid->done < pyramid->count && pyramid->points_left > 0)
        return prepare_level(job) == ST_OK;
    merge_levels(job);
    return false;
}

void pyramid_destroy(struct pyramid *pyramid) {
    if (!pyramid) return;
    tensor_free(&pyramid->first.tensor);
    for (int i = 0; i < pyramid->done; i++) result_free_outputs(&pyramid->levels[i]);
    free(pyramid);
}
