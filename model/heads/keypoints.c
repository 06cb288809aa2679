/* The keypoints head: SuperPoint's dense outputs to points, scores and descriptors. On a GPU,
 * runtime/torch/gpu/keypoints.cpp does the dense work, and only the planning and the last step are
 * here. */
#include "model/heads/evidence.h"
#include "model/heads/suppress.h"
#include "runtime/cpu/norms.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { CELL = 8, CLASSES = CELL * CELL + 1 /* the last means "no keypoint here" */ };

/* Beyond this, waiting for the peaks to be counted costs less than copying empty rows back. */
enum { MAX_PLANNED_KEYPOINTS = 8192, MIN_PLANNED_KEYPOINTS = 1024 };

/* One output: [rows][columns][depth]. */
struct grid {
    const float *values;
    int rows, columns, depth;
};

static enum status find_grid(const struct head_call *call, const char *name, int position,
                             struct grid *grid, struct error *error) {
    for (int i = 0; i < call->output_count; i++) {
        const struct tensor *tensor = &call->outputs[i].tensor;
        if (*name ? strcmp(call->outputs[i].name, name) != 0 : i != position) continue;
        if (tensor->dtype != DT_FLOAT32 || tensor->rank != 3) break;
        *grid = (struct grid){tensor->data, (int)tensor->shape[0], (int)tensor->shape[1],
                              (int)tensor->shape[2]};
        return ST_OK;
    }
    return FAIL(error, ST_BAD_MODEL,
                "the keypoints head needs %s%s to be a float32 map of four axes; correct \"%s\" in "
                "the manifest's head",
                *name      ? "the output "
                : position ? "the second output"
                           : "the first output",
                name, position ? "descriptors" : "logits");
}

/* A second softmax would give every pixel about 1/65, which is above the usual threshold. */
static enum status settle_keypoints(const struct head_call *call, union head_options *settled,
                                    struct error *error) {
    struct grid grid;
    struct head_source source;
    struct evidence evidence;
    TRY(find_grid(call, settled->keypoints.logits, 0, &grid, error));
    if (grid.depth != CLASSES) return ST_OK; /* which apply explains */
    TRY(head_find_source(call, "logits", settled->keypoints.logits, 0, &source, error));
    TRY(evidence_gather(call, &source, PROBE_COUNT, CLASSES, &evidence, error));
    if (!evidence.is_softmax && !evidence_fills_range(&evidence)) return ST_OK;
    return FAIL_SOURCE(error, &source,
                       "it holds probabilities, and the keypoints head needs the logits that they "
                       "were made from, or their logarithms");
}

/* Softmax over each cell's classes, unfolded row by row into its pixels. */
static void score_pixels(const struct grid *logits, float *scores) {
    size_t width = (size_t)logits->columns * CELL;
    const float *cell = logits->values;
    enum tier tier = tier_best();
    for (size_t row = 0; row < (size_t)logits->rows; row++) {
        for (size_t column = 0; column < (size_t)logits->columns; column++, cell += CLASSES) {
            float shares[CLASSES];
            softmax_row(tier, cell, CLASSES, shares);
            /* One NaN makes them all so, and would hide the neighbouring cells' peaks. */
            if (isnan(shares[0])) memset(shares, 0, sizeof shares);
            float *corner = scores + (row * width + column) * CELL;
            for (size_t y = 0; y < CELL; y++)
                memcpy(corner + y * width, shares + y * CELL, CELL * sizeof *shares);
        }
    }
}

/* Best first. Ties go in reading order, so that a reply never depends on the sort. */
static int compare_peaks(const void *left, const void *right) {
    const struct peak *a = left;
    const struct peak *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->y != b->y ? a->y - b->y : a->x - b->x;
}

static bool is_in_padding(const struct image_map *map, double x, double y) {
    x = image_map_x(map, x + 0.5);
    y = image_map_y(map, y + 0.5);
    return map->width && (x < 0 || x > map->width || y < 0 || y > map->height);
}

static size_t choose_peaks(const struct head_call *call, struct peak *peaks, size_t count,
                           int width, int height) {
    const struct keypoints_options *options = &call->options->keypoints;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (peaks[i].x >= options->border && peaks[i].x < width - options->border &&
            peaks[i].y >= options->border && peaks[i].y < height - options->border &&
            !is_in_padding(call->map, peaks[i].x, peaks[i].y))
            peaks[kept++] = peaks[i];
    if (kept) qsort(peaks, kept, sizeof *peaks, compare_peaks);
    return kept < (size_t)options->max_keypoints ? kept : (size_t)options->max_keypoints;
}

/* The divisor of torch.nn.functional.normalize. Separate sums let the loop vectorise. */
static float length_of(const float *vector, int depth) {
    enum { SUMS = 16 };
    float sums[SUMS] = {0};
    float total = 0;
    int i = 0;
    for (; i + SUMS <= depth; i += SUMS)
        for (int lane = 0; lane < SUMS; lane++) sums[lane] += vector[i + lane] * vector[i + lane];
    for (; i < depth; i++) total += vector[i] * vector[i];
    for (int lane = 0; lane < SUMS; lane++) total += sums[lane];
    return fmaxf(sqrtf(total), 1e-12F);
}

static double cell_coordinate(int pixel, int cells, int64_t sampling) {
    if (sampling == SAMPLING_MAGIC_LEAP) return (pixel - 3.5) * (cells - 1) / (8.0 * cells - 4.5);
    return (pixel + 0.5) / CELL - 0.5;
}

/* The cells around a point that lie inside the grid, and their bilinear weights. */
struct corners {
    int count;
    size_t cells[4];
    float weights[4];
};

static struct corners corners_of(const struct grid *grid, const struct peak *peak,
                                 int64_t sampling) {
    double x = cell_coordinate(peak->x, grid->columns, sampling);
    double y = cell_coordinate(peak->y, grid->rows, sampling);
    struct corners corners = {0};
    for (int corner = 0; corner < 4; corner++) {
        int column = (int)floor(x) + corner % 2;
        int row = (int)floor(y) + corner / 2;
        if (column < 0 || column >= grid->columns || row < 0 || row >= grid->rows) continue;
        corners.cells[corners.count] = (size_t)row * grid->columns + column;
        corners.weights[corners.count++] = (float)((1 - fabs(x - column)) * (1 - fabs(y - row)));
    }
    return corners;
}

static enum status ask_for_descriptors(const struct head_call *call, const struct grid *grid,
                                       const struct peak *peaks, size_t count,
                                       struct error *error) {
    struct tensor mask = {DT_UINT8, 2, .shape = {grid->rows, grid->columns}};
    TRY(tensor_allocate(&mask, call->allocator, error));
    uint8_t *wanted = memset(mask.data, 0, tensor_bytes(&mask));
    for (size_t i = 0; i < count; i++) {
        struct corners corners = corners_of(grid, &peaks[i], call->options->keypoints.sampling);
        for (int corner = 0; corner < corners.count; corner++) wanted[corners.cells[corner]] = 1;
    }
    enum status status = call->ask(call, grid->values, wanted, error);
    tensor_free(&mask);
    return status;
}

static void sample_descriptor(const struct grid *grid, const struct peak *peak, int64_t sampling,
                              float *restrict descriptor) {
    struct corners corners = corners_of(grid, peak, sampling);
    int depth = grid->depth;
    memset(descriptor, 0, depth * sizeof *descriptor);
    for (int corner = 0; corner < corners.count; corner++) {
        const float *cell = grid->values + corners.cells[corner] * depth;
        float weight = corners.weights[corner] / length_of(cell, depth);
        for (int i = 0; i < depth; i++) descriptor[i] += weight * cell[i];
    }
    float length = length_of(descriptor, depth);
    for (int i = 0; i < depth; i++) descriptor[i] /= length;
}

static void map_keypoint(const struct image_map *map, double x, double y, float *keypoint) {
    keypoint[0] = (float)(image_map_x(map, x + 0.5) - 0.5);
    keypoint[1] = (float)(image_map_y(map, y + 0.5) - 0.5);
}

static enum status write_result(const struct head_call *call, const struct grid *grid,
                                const struct peak *peaks, size_t count, struct result *result,
                                struct error *error) {
    int64_t rows = (int64_t)count;
    const struct named_tensor layouts[] = {
        {"keypoints", {DT_FLOAT32, 2, .shape = {rows, 2}}},
        {"scores", {DT_FLOAT32, 1, .shape = {rows}}},
        {"descriptors", {DT_FLOAT32, 2, .shape = {rows, grid->depth}}}};
    if (count) TRY(ask_for_descriptors(call, grid, peaks, count, error));
    TRY(head_allocate(call, layouts, LENGTH(layouts), result, error));
    const struct named_tensor *outputs = result->outputs;
    float *keypoints = outputs[0].tensor.data;
    float *scores = outputs[1].tensor.data;
    float *descriptors = outputs[2].tensor.data;
    for (size_t i = 0; i < count; i++) {
        map_keypoint(call->map, peaks[i].x, peaks[i].y, keypoints + 2 * i);
        scores[i] = peaks[i].score;
        sample_descriptor(grid, &peaks[i], call->options->keypoints.sampling,
                          descriptors + i * grid->depth);
    }
    return ST_OK;
}

static enum status apply_keypoints(const struct head_call *call, struct result *result,
                                   struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    struct grid logits;
    struct grid descriptors;
    TRY(find_grid(call, options->logits, 0, &logits, error));
    TRY(find_grid(call, options->descriptors, 1, &descriptors, error));
    if (logits.depth != CLASSES || logits.rows != descriptors.rows ||
        logits.columns != descriptors.columns)
        return FAIL(error, ST_BAD_MODEL,
                    "the keypoints head needs logits of %d channels and descriptors on the same "
                    "grid, but got %dx%dx%d and %dx%dx%d; correct the manifest's head",
                    CLASSES, logits.depth, logits.rows, logits.columns, descriptors.depth,
                    descriptors.rows, descriptors.columns);

    TRY(call->ask(call, logits.values, NULL, error));
    int width = logits.columns * CELL;
    int height = logits.rows * CELL;
    struct tensor scores = {DT_FLOAT32, 3, .shape = {2, height, width}};
    TRY(tensor_allocate(&scores, call->allocator, error));
    score_pixels(&logits, scores.data);
    struct buffer found = {.allocator = call->allocator};
    suppress(scores.data, tensor_row(&scores, 1).data, width, height, (int)options->nms_radius,
             (float)options->threshold, &found);
    tensor_free(&scores);

    struct peak *peaks = (struct peak *)found.data;
    size_t count = choose_peaks(call, peaks, found.size / sizeof *peaks, width, height);
    enum status status = found.failed
                             ? FAIL_MEMORY(error)
                             : write_result(call, &descriptors, peaks, count, result, error);
    buffer_free(&found);
    return status;
}

static bool has_padding(const struct image_map *map) {
    return is_in_padding(map, 0, 0) ||
           is_in_padding(map, map->seen_width - 1, map->seen_height - 1);
}

/* Counts are rounded up, so that requests share batches and the manifest's CUDA graphs. */
static struct keypoints_plan plan_keypoints(const union head_options *options,
                                            const union head_options *defaults,
                                            const struct image_map *map) {
    const struct keypoints_options *fixed = &defaults->keypoints;
    struct keypoints_plan plan = {.radius = (int)options->keypoints.nms_radius,
                                  .border = (int)fixed->border,
                                  .magic_leap = fixed->sampling == SAMPLING_MAGIC_LEAP,
                                  .logits = fixed->logits,
                                  .descriptors = fixed->descriptors};
    /* Any number of the best peaks may lie in the padding, where finish_keypoints drops them. */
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
static void finish_keypoints(const struct head_call *call, struct result *result) {
    const struct keypoints_options *options = &call->options->keypoints;
    float *keypoints = result->outputs[0].tensor.data;
    const struct tensor *scores = &result->outputs[1].tensor;
    int count = 0;
    for (int i = 0; i < scores->shape[0] && count < options->max_keypoints &&
                    ((const float *)scores->data)[i] > (float)options->threshold;
         i++) {
        float *keypoint = keypoints + 2 * (size_t)i;
        if (is_in_padding(call->map, keypoint[0], keypoint[1])) continue;
        map_keypoint(call->map, keypoint[0], keypoint[1], keypoint);
        move_point(result, i, count++);
    }
    for (int i = 0; i < result->output_count; i++) result->outputs[i].tensor.shape[0] = count;
}

#define OPTION(member, kind) #member, kind, offsetof(struct keypoints_options, member)
enum { MANIFEST_ONLY_OPTIONS = 4 };

static const char *const samplings[] = {
    [SAMPLING_HALF_PIXEL] = "half_pixel", [SAMPLING_MAGIC_LEAP] = "magic_leap", NULL};

static const struct field fields[] = {
    {OPTION(logits, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(descriptors, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(sampling, FIELD_CHOICE), .choices = samplings, .initial = "half_pixel"},
    {OPTION(border, FIELD_INTEGER), .low = 0, .high = 1024, .initial = "4"},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(max_keypoints, FIELD_INTEGER), .low = 1, .high = INT32_MAX,
                               .word = "all", .word_value = INT64_MAX, .initial = "1024"},
    {OPTION(threshold, FIELD_REAL), .low = 0, .high = 1, .initial = "0.005"},
    {OPTION(nms_radius, FIELD_INTEGER), .low = 0, .high = 64, .initial = "4"},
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
                                    .settle = settle_keypoints,
                                    .apply = apply_keypoints,
                                    .draw = draw_keypoints,
                                    .plan = plan_keypoints,
                                    .finish = finish_keypoints};
