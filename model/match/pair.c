#include "model/match/pair.h"

#include "model/heads/outputs.h"
#include "model/preprocess/binding.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Of keypoints, keypoints and width: two sets of 32,768 by 256, which take two cores some seconds.
 */
#define MAX_PRODUCTS (INT64_C(1) << 38)
/* Its attention takes memory or time as the square. */
enum { MAX_KEYPOINTS_FOR_MATCHER = 16384 };

/* A manifest that is silent is from before there were others than SuperPoint. */
static const char *extractor_of(const struct model *model) {
    const struct keypoints_options *options = &model->manifest.head_options.keypoints;
    if (model->manifest.head != &head_keypoints) return "";
    if (!model->path) return model->name;
    return !*options->extractor && options->layout == KEYPOINTS_SUPERPOINT ? "superpoint"
                                                                           : options->extractor;
}

enum status pair_check_extractor(const struct model *matcher, const struct model *extractor,
                                 struct error *error) {
    const char *wanted = matcher->manifest.head_options.matches.extractor;
    if (strcmp(wanted, extractor_of(extractor)) == 0 || strcmp(wanted, extractor->digest) == 0)
        return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER,
                "the matcher was trained for the features of %s, and the model %s is not that; "
                "choose another model, or leave matcher out",
                wanted, extractor->name);
}

static enum status check_for_matcher(const struct features *side, const struct model *extractor,
                                     const struct model *matcher, struct error *error) {
    const char *wanted = matcher->manifest.head_options.matches.extractor;
    if (features_count(side) > MAX_KEYPOINTS_FOR_MATCHER)
        return FAIL(error, ST_ITEM_TOO_LARGE,
                    "a matcher takes at most %d keypoints from each image; lower max_keypoints",
                    MAX_KEYPOINTS_FOR_MATCHER);
    if (!*side->digest || strcmp(side->digest, wanted) == 0) return ST_OK;
    if (strcmp(side->digest, extractor->digest) == 0)
        return pair_check_extractor(matcher, extractor, error);
    return FAIL(
        error, ST_BAD_ARRAY,
        "the matcher was trained for the features of %s, and these are from a model with the "
        "digest %s; serve that model too, and name it with the parameter model",
        wanted, side->digest);
}

enum status pair_check(struct features *const sides[2], const struct model *extractor,
                       const struct model *matcher, struct error *error) {
    const int64_t *first = sides[0]->descriptors.shape, *second = sides[1]->descriptors.shape;
    if (*sides[0]->digest && *sides[1]->digest && strcmp(sides[0]->digest, sides[1]->digest) != 0)
        return FAIL(error, ST_BAD_ARRAY,
                    "the features are from different models, with the digests %s and %s, so their "
                    "descriptors cannot be compared; extract both with one model",
                    sides[0]->digest, sides[1]->digest);
    if (first[1] != second[1] && first[1] && second[1])
        return FAIL(error, ST_BAD_ARRAY,
                    "the descriptors have %" PRId64 " and %" PRId64
                    " values each, so they cannot be "
                    "compared; extract both with one model",
                    first[1], second[1]);
    for (int i = 0; matcher && i < 2; i++)
        TRY(check_for_matcher(sides[i], extractor, matcher, error));
    if (first[0] * second[0] * first[1] <= MAX_PRODUCTS) return ST_OK;
    return FAIL(error, ST_ITEM_TOO_LARGE,
                "%" PRId64 " and %" PRId64 " descriptors of this width are over the limit of 2^38 "
                "products for a pair; lower max_keypoints",
                first[0], second[0]);
}

static struct tensor borrowed(struct tensor tensor) {
    tensor.owner = NULL;
    return tensor;
}

/* Where a file has not said, the extent of its keypoints. */
static enum status make_size(const struct features *side, struct allocator *allocator,
                             struct tensor *size, struct error *error) {
    *size = (struct tensor){DT_FLOAT32, 1, .shape = {2}};
    TRY(tensor_allocate(size, allocator, error));
    float *lengths = size->data;
    lengths[0] = (float)side->width;
    lengths[1] = (float)side->height;
    for (int64_t i = 0; !(side->width && side->height) && i < 2 * features_count(side); i++)
        lengths[i % 2] = fmaxf(lengths[i % 2], ((const float *)side->keypoints.data)[i] + 1);
    return ST_OK;
}

enum { SIZE = 3, KINDS };

/* They are copies, since the input that verifies a model outlives its job. */
static enum status list_arrays(struct job *job, struct named_tensor arrays[2 * KINDS], int *count) {
    static const char *const kinds[KINDS] = {"keypoints", "descriptors", "scores", "size"};
    const struct signature *signature = &job->model->signature;
    for (int i = 0; i < 2 * KINDS; i++) {
        const struct features *side = job->pair.sides[i % 2];
        const struct tensor *sources[SIZE] = {&side->keypoints, &side->descriptors, &side->scores};
        bool is_size = i / 2 == SIZE;
        struct named_tensor *array = &arrays[*count];
        snprintf(array->name, sizeof array->name, "%s%d", kinds[i / 2], i % 2);
        const struct port *port = signature_find(signature, array->name);
        if (!port || (!is_size && !sources[i / 2]->data)) continue;
        ++*count;
        TRY(!is_size
                ? tensor_copy(&array->tensor, sources[i / 2], job->model->allocator, &job->error)
                : make_size(side, job->model->allocator, &array->tensor, &job->error));
    }
    return ST_OK;
}

static enum status give_to_matcher(struct job *job) {
    struct named_tensor arrays[2 * KINDS] = {0};
    struct engine_inputs *inputs = &job->input.tensors;
    int count = 0;
    enum status status = list_arrays(job, arrays, &count);
    if (status == ST_OK)
        status = bind_inputs(&job->model->signature, arrays, count, &job->input, &job->error);
    for (int i = 0; i < count; i++) tensor_free(&arrays[i].tensor);
    for (int i = 0; status == ST_OK && i < inputs->count; i++)
        status = port_check_shape(&inputs->items[i], &job->error);
    return status;
}

enum status pair_prepare(struct job *job) {
    static const struct port ports[] = {{{"descriptors0", 0, .rank = UNKNOWN_RANK}},
                                        {{"descriptors1", 1, .rank = UNKNOWN_RANK}}};
    struct pair *pair = &job->pair;
    job->input.finite = true;
    if (!features_count(pair->sides[0]) || !features_count(pair->sides[1])) {
        static const struct labels no_labels;
        job->skips_model = true;
        struct head_call call = {
            .labels = &no_labels, .allocator = job->model->allocator, .pair = pair};
        return head_write_matches(&call, &(struct buffer){0}, &job->result, &job->error);
    }
    if (pair->has_matcher) return give_to_matcher(job);
    job->runs_alone = true;
    for (int i = 0; i < 2; i++)
        input_add(&job->input, &ports[i].spec)->tensor = borrowed(pair->sides[i]->descriptors);
    return ST_OK;
}
