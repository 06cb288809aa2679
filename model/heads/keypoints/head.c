/* The keypoints head: its options, and what its layouts share. */
#include "model/heads/keypoints/parts.h"

#include <stddef.h>

bool keypoint_is_in_padding(const struct image_map *map, struct position at) {
    double x = image_map_x(map, at.x + 0.5), y = image_map_y(map, at.y + 0.5);
    return map->width && (x < 0 || x > map->width || y < 0 || y > map->height);
}

void keypoint_write(const struct image_map *map, struct position at, float *keypoint) {
    keypoint[0] = (float)(image_map_x(map, at.x + 0.5) - 0.5);
    keypoint[1] = (float)(image_map_y(map, at.y + 0.5) - 0.5);
}

enum status keypoints_allocate(const struct head_call *call, size_t count, int depth,
                               struct result *result, struct error *error) {
    int64_t rows = (int64_t)count;
    const struct named_tensor layouts[] = {
        {"keypoints", {DT_FLOAT32, 2, .shape = {rows, 2}}},
        {"scores", {DT_FLOAT32, 1, .shape = {rows}}},
        {"descriptors", {DT_FLOAT32, 2, .shape = {rows, depth}}}};
    return head_allocate(call, layouts, LENGTH(layouts), result, error);
}

static enum status apply_keypoints(const struct head_call *call, struct result *result,
                                   struct error *error) {
    bool is_dense = call->options->keypoints.layout != KEYPOINTS_POINTS;
    return (is_dense ? keypoints_of_maps : keypoints_of_points)(call, result, error);
}

#define OPTION(member, kind) #member, kind, offsetof(struct keypoints_options, member)
enum { MANIFEST_ONLY_OPTIONS = 10 };

static const char *const layouts[] = {[KEYPOINTS_SUPERPOINT] = "superpoint",
                                      [KEYPOINTS_HEATMAP] = "heatmap",
                                      [KEYPOINTS_POINTS] = "points",
                                      NULL};
static const char *const samplings[] = {
    [SAMPLING_HALF_PIXEL] = "half_pixel", [SAMPLING_MAGIC_LEAP] = "magic_leap", NULL};
static const char *const activations[] = {
    [KEYPOINTS_AS_GIVEN] = "none", [KEYPOINTS_SIGMOID] = "sigmoid", NULL};
static const char *const coordinates[] = {
    [KEYPOINTS_PIXELS] = "pixels", [KEYPOINTS_NORMALIZED] = "normalized", NULL};

static const struct field fields[] = {
    {OPTION(layout, FIELD_CHOICE), .choices = layouts, .initial = "superpoint"},
    {OPTION(extractor, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(logits, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(scores, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(keypoints, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(descriptors, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(activation, FIELD_CHOICE), .choices = activations, .initial = "none"},
    {OPTION(coordinates, FIELD_CHOICE), .choices = coordinates, .initial = "pixels"},
    {OPTION(sampling, FIELD_CHOICE), .choices = samplings, .initial = "half_pixel"},
    {OPTION(border, FIELD_INTEGER), .low = 0, .high = 1024, .initial = "4"},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(max_keypoints, FIELD_INTEGER), .low = 1, .high = INT32_MAX,
                               .word = "all", .word_value = INT64_MAX, .initial = "1024"},
    {OPTION(threshold, FIELD_REAL), .low = 0, .high = 1, .initial = "0.005"},
    {OPTION(nms_radius, FIELD_INTEGER), .low = 0, .high = MAX_NMS_RADIUS, .initial = "4"},
    {OPTION(scales, FIELD_INTEGER), .low = 1, .high = MAX_SCALES, .initial = "1"},
    {OPTION(subpixel, FIELD_BOOL), .initial = "false"},
    {0},
};

const struct head head_keypoints = {.name = "keypoints",
                                    .options = fields,
                                    .parameters = fields + MANIFEST_ONLY_OPTIONS,
                                    .needs_image = true,
                                    .channels_last = true,
                                    .asks = true,
                                    .fixed_axes = FIXED_BUT_FIRST,
                                    .min_side = CELL,
                                    .default_max_side = 1600,
                                    .settle = keypoints_check_logits,
                                    .pass_arguments = keypoints_pass_arguments,
                                    .apply = apply_keypoints,
                                    .draw = draw_keypoints,
                                    .plan = keypoints_make_plan,
                                    .finish = keypoints_finish_plan};
