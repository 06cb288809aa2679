#include "model/match/features.h"

#include "model/match/unit_length.h"
#include "runtime/cpu/copy.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct tensor take(struct named_tensor *arrays, int count, const char *name) {
    struct tensor taken = {.rank = -1};
    for (int i = 0; i < count; i++) {
        if (strcmp(arrays[i].name, name) != 0) continue;
        taken = arrays[i].tensor;
        arrays[i].tensor = (struct tensor){0};
    }
    return taken;
}

static enum status create(struct named_tensor *arrays, int count, struct features **created,
                          struct error *error) {
    struct features *features = *created = malloc(sizeof *features);
    if (!features) return FAIL_MEMORY(error);
    *features =
        (struct features){1, take(arrays, count, "keypoints"), take(arrays, count, "descriptors"),
                          take(arrays, count, "scores")};
    if (features->keypoints.rank < 0 || features->descriptors.rank < 0)
        return FAIL(
            error, ST_BAD_ARRAY,
            "a file of features needs the arrays keypoints and descriptors; send what /infer "
            "gave with format=npz, or the image itself");
    if (features->keypoints.rank > 0 && features_count(features) > MAX_MATCHED_KEYPOINTS)
        return FAIL(error, ST_ITEM_TOO_LARGE,
                    "there are more than the %d keypoints that can be matched; lower max_keypoints",
                    MAX_MATCHED_KEYPOINTS);
    return ST_OK;
}

static enum status end(enum status status, struct features **features) {
    if (status == ST_OK) return ST_OK;
    features_release(*features);
    *features = NULL;
    return status;
}

enum status features_take(struct result *result, struct tensor *picture, struct features **features,
                          struct error *error) {
    TRY(end(create(result->outputs, result->output_count, features, error), features));
    (*features)->picture = *picture;
    *picture = (struct tensor){0};
    (*features)->width = result->image.width;
    (*features)->height = result->image.height;
    snprintf((*features)->digest, DIGEST_TEXT_BYTES, "%s", result->digest);
    return ST_OK;
}

/* hloc stores a column for each keypoint. */
static enum status transpose(struct tensor *matrix, struct allocator *allocator,
                             struct error *error) {
    int64_t rows = matrix->shape[1], columns = matrix->shape[0];
    struct tensor turned = {DT_FLOAT32, 2, .shape = {rows, columns}};
    TRY(tensor_allocate(&turned, allocator, error));
    if (rows && columns)
        copy_floats(tier_best(), 2, turned.shape, matrix->data, (int64_t[]){1, rows}, turned.data,
                    (int64_t[]){columns, 1}, (struct team){1});
    tensor_free(matrix);
    *matrix = turned;
    return ST_OK;
}

static enum status check_shapes(const struct features *features, struct error *error) {
    const struct tensor *keypoints = &features->keypoints, *descriptors = &features->descriptors;
    int64_t count = keypoints->shape[0], width = descriptors->shape[descriptors->shape[0] == count];
    char shapes[2][TENSOR_TEXT_BYTES];
    if (keypoints->rank == 2 && keypoints->shape[1] == 2 && descriptors->rank == 2 &&
        (descriptors->shape[0] == count || descriptors->shape[1] == count) &&
        (!count || (width >= 1 && width <= MAX_DESCRIPTOR_WIDTH)))
        return ST_OK;
    return FAIL(error, ST_BAD_ARRAY,
                "keypoints must be [K, 2] and descriptors [K, D], with D from 1 to %d, but they "
                "are %s and %s",
                MAX_DESCRIPTOR_WIDTH, tensor_describe(keypoints, shapes[0]),
                tensor_describe(descriptors, shapes[1]));
}

static enum status conform(struct features *features, struct allocator *allocator,
                           struct error *error) {
    struct tensor *descriptors = &features->descriptors, *scores = &features->scores;
    int64_t count = features_count(features);
    TRY(check_shapes(features, error));
    TRY(tensor_to_float(&features->keypoints, DT_FLOAT32, allocator, error));
    TRY(tensor_to_float(descriptors, DT_FLOAT32, allocator, error));
    if (scores->rank == 1 && scores->shape[0] == count)
        TRY(tensor_to_float(scores, DT_FLOAT32, allocator, error));
    else
        tensor_free(scores);
    if (descriptors->shape[0] != count) TRY(transpose(descriptors, allocator, error));
    bool is_finite = tensor_is_finite(&features->keypoints);
    int width = (int)descriptors->shape[1];
    for (int64_t i = 0; i < count; i++) {
        float *row = (float *)descriptors->data + i * width;
        is_finite &= isfinite(vector_normalize(row, width, row));
    }
    if (is_finite) return ST_OK;
    return FAIL(error, ST_BAD_ARRAY, "the features hold a NaN or an infinity; extract them again");
}

static int to_side(double length) {
    return length >= 1 && length <= INT32_MAX ? (int)length : 0;
}

static void read_origin(const struct arrays_request *file, const struct arrays *arrays,
                        struct features *features) {
    cJSON *summary = arrays_read_summary(file->data, file->size);
    const char *digest = cJSON_GetStringValue(cJSON_GetObjectItem(summary, "digest"));
    const cJSON *image = cJSON_GetObjectItem(summary, "image");
    if (digest) snprintf(features->digest, DIGEST_TEXT_BYTES, "%s", digest);
    features->width = to_side(cJSON_GetNumberValue(cJSON_GetObjectItem(image, "width")));
    features->height = to_side(cJSON_GetNumberValue(cJSON_GetObjectItem(image, "height")));
    cJSON_Delete(summary);
    for (const struct named_tensor *array = arrays->items; array < arrays->items + arrays->count;
         array++) {
        if (strcmp(array->name, "image_size") != 0 || tensor_count(&array->tensor) != 2) continue;
        features->width = to_side(tensor_value(&array->tensor, 0));
        features->height = to_side(tensor_value(&array->tensor, 1));
    }
}

enum status features_read(const struct arrays_request *file, struct features **features,
                          struct error *error) {
    struct arrays arrays;
    *features = NULL;
    enum status status = arrays_read(file, &arrays, error);
    if (status == ST_OK) status = create(arrays.items, arrays.count, features, error);
    if (status == ST_OK) status = conform(*features, file->allocator, error);
    if (status == ST_OK) read_origin(file, &arrays, *features);
    arrays_free(&arrays);
    return end(status, features);
}

struct features *features_hold(struct features *features) {
    atomic_fetch_add(&features->holders, 1);
    return features;
}

void features_release(struct features *features) {
    if (!features || atomic_fetch_sub(&features->holders, 1) > 1) return;
    tensor_free(&features->keypoints);
    tensor_free(&features->descriptors);
    tensor_free(&features->scores);
    tensor_free(&features->picture);
    free(features);
}

size_t features_bytes(const struct features *features) {
    const struct tensor *all[] = {&features->keypoints, &features->descriptors, &features->scores,
                                  &features->picture};
    size_t bytes = sizeof *features;
    for (int i = 0; i < LENGTH(all); i++) bytes += all[i]->data ? tensor_held_bytes(all[i]) : 0;
    return bytes;
}
