/* The dense layouts: peaks of a map of scores, and descriptors sampled from a second map. */
#include "model/heads/evidence.h"
#include "model/heads/keypoints/parts.h"
#include "model/heads/suppress.h"
#include "runtime/cpu/norms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A network's own strides drop the pixels that are left over. Any other size comes of resizing. */
static double stride_of(int pixels, int cells) {
    double exact = (double)pixels / cells, whole = round(exact);
    return fabs(pixels - whole * cells) < whole ? whole : exact;
}

static enum status find_grid(const struct head_call *call, const char *key, const char *name,
                             int position, struct grid *grid, struct error *error) {
    bool is_heatmap = call->options->keypoints.layout == KEYPOINTS_HEATMAP;
    for (int i = 0; i < call->output_count; i++) {
        const struct tensor *tensor = &call->outputs[i].tensor;
        if (*name ? strcmp(call->outputs[i].name, name) != 0 : i != position) continue;
        bool is_plane = tensor->rank == 2 && is_heatmap && !position;
        if (tensor->dtype != DT_FLOAT32 || (tensor->rank != 3 && !is_plane) ||
            (is_heatmap && !tensor_count(tensor)))
            break;
        int rows = (int)tensor->shape[0], columns = (int)tensor->shape[1];
        *grid = (struct grid){tensor->data,
                              rows,
                              columns,
                              is_plane ? 1 : (int)tensor->shape[2],
                              is_heatmap ? stride_of(call->map->seen_width, columns) : CELL,
                              is_heatmap ? stride_of(call->map->seen_height, rows) : CELL};
        return ST_OK;
    }
    return FAIL(error, ST_BAD_MODEL,
                "the keypoints head needs %s%s to be a float32 map of four axes; correct \"%s\" in "
                "the manifest's head",
                *name      ? "the output "
                : position ? "the second output"
                           : "the first output",
                name, key);
}

/* A second softmax would give every pixel about 1/65, which is above the usual threshold. */
enum status keypoints_check_logits(const struct head_call *call, union head_options *settled,
                                   struct error *error) {
    struct grid grid;
    struct head_source source;
    struct evidence evidence;
    if (settled->keypoints.layout != KEYPOINTS_SUPERPOINT) return ST_OK;
    TRY(find_grid(call, "logits", settled->keypoints.logits, 0, &grid, error));
    if (grid.depth != CLASSES) return ST_OK; /* which apply explains */
    TRY(head_find_source(call, "logits", settled->keypoints.logits, 0, &source, error));
    TRY(evidence_gather(call, &source, PROBE_COUNT, CLASSES, &evidence, error));
    if (!evidence.is_softmax && !evidence_fills_range(&evidence)) return ST_OK;
    return FAIL_SOURCE(error, &source,
                       "it holds probabilities, and the keypoints head needs the logits that they "
                       "were made from, or their logarithms");
}

static enum status find_grids(const struct head_call *call, struct grid *given,
                              struct grid *descriptors, struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    bool is_heatmap = options->layout == KEYPOINTS_HEATMAP;
    TRY(find_grid(call, is_heatmap ? "scores" : "logits",
                  is_heatmap ? options->scores : options->logits, 0, given, error));
    TRY(find_grid(call, "descriptors", options->descriptors, 1, descriptors, error));
    if (is_heatmap && given->depth != 1)
        return FAIL(
            error, ST_BAD_MODEL,
            "the heatmap layout needs scores of one channel, but got %d; correct \"scores\" "
            "in the manifest's head",
            given->depth);
    if (is_heatmap || (given->depth == CLASSES && given->rows == descriptors->rows &&
                       given->columns == descriptors->columns))
        return ST_OK;
    return FAIL(error, ST_BAD_MODEL,
                "the keypoints head needs logits of %d channels and descriptors on the same "
                "grid, but got %dx%dx%d and %dx%dx%d; correct the manifest's head%s",
                CLASSES, given->depth, given->rows, given->columns, descriptors->depth,
                descriptors->rows, descriptors->columns,
                given->depth == 1 ? ", with \"layout\": \"heatmap\"" : "");
}

/* Softmax over each cell's classes, unfolded row by row into its pixels. */
static void unfold_logits(const struct grid *logits, float *scores) {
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

static void read_heatmap(const struct grid *given, int64_t activation, float *scores) {
    size_t count = (size_t)given->rows * given->columns;
    for (size_t i = 0; i < count; i++) {
        float score = given->values[i];
        if (activation == KEYPOINTS_SIGMOID) score = 1 / (1 + expf(-score));
        scores[i] = score > 0 ? score : 0;
    }
}

static struct position position_of(const struct grid *scores, double x, double y) {
    return (struct position){(x + 0.5) * scores->stride_x - 0.5,
                             (y + 0.5) * scores->stride_y - 0.5};
}

/* Best first. Ties go in reading order, so that a reply never depends on the sort. */
static int compare_peaks(const void *left, const void *right) {
    const struct peak *a = left;
    const struct peak *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return a->y != b->y ? a->y - b->y : a->x - b->x;
}

static size_t choose_peaks(const struct head_call *call, const struct grid *scores,
                           struct peak *peaks, size_t count) {
    const struct keypoints_options *options = &call->options->keypoints;
    int border_x = (int)ceil((double)options->border / scores->stride_x);
    int border_y = (int)ceil((double)options->border / scores->stride_y);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (peaks[i].x >= border_x && peaks[i].x < scores->columns - border_x &&
            peaks[i].y >= border_y && peaks[i].y < scores->rows - border_y &&
            !keypoint_is_in_padding(call->map, position_of(scores, peaks[i].x, peaks[i].y)))
            peaks[kept++] = peaks[i];
    if (kept) qsort(peaks, kept, sizeof *peaks, compare_peaks);
    return kept < (size_t)options->max_keypoints ? kept : (size_t)options->max_keypoints;
}

/* The centre of mass of the scores in the 3x3 pixels around it. */
static struct position refine(const struct grid *scores, const struct peak *peak) {
    double total = 0, x = 0, y = 0;
    int reach_x = peak->x > 0 && peak->x < scores->columns - 1;
    int reach_y = peak->y > 0 && peak->y < scores->rows - 1;
    for (int down = -reach_y; down <= reach_y; down++) {
        for (int across = -reach_x; across <= reach_x; across++) {
            double score =
                scores->values[(size_t)(peak->y + down) * scores->columns + peak->x + across];
            total += score;
            x += score * across;
            y += score * down;
        }
    }
    if (!isfinite(total)) return position_of(scores, peak->x, peak->y);
    return position_of(scores, peak->x + x / total, peak->y + y / total);
}

/* The scores have values only if the peaks are to be refined. */
static enum status describe_peaks(const struct head_call *call, const struct grid *scores,
                                  const struct grid *grid, const struct peak *peaks, size_t count,
                                  struct result *result, struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    TRY(keypoints_allocate(call, count, grid->depth, result, error));
    if (!count) return ST_OK;
    struct tensor held = {DT_FLOAT64, 2, .shape = {(int64_t)count, 2}};
    TRY(tensor_allocate(&held, call->allocator, error));
    struct position *positions = held.data;
    for (size_t i = 0; i < count; i++)
        positions[i] = scores->values ? refine(scores, &peaks[i])
                                      : position_of(scores, peaks[i].x, peaks[i].y);
    enum status status = ask_for_descriptors(call, grid, positions, count, error);
    const struct named_tensor *outputs = result->outputs;
    for (size_t i = 0; status == ST_OK && i < count; i++) {
        keypoint_write(call->map, positions[i], (float *)outputs[0].tensor.data + 2 * i);
        ((float *)outputs[1].tensor.data)[i] = peaks[i].score;
        sample_descriptor(grid, positions[i], options->sampling,
                          (float *)outputs[2].tensor.data + i * grid->depth);
    }
    tensor_free(&held);
    return status;
}

enum status keypoints_of_maps(const struct head_call *call, struct result *result,
                              struct error *error) {
    const struct keypoints_options *options = &call->options->keypoints;
    struct grid given, descriptors;
    TRY(find_grids(call, &given, &descriptors, error));
    TRY(call->ask(call, given.values, NULL, error));
    bool is_heatmap = options->layout == KEYPOINTS_HEATMAP;
    struct grid scores =
        is_heatmap ? given : (struct grid){NULL, given.rows * CELL, given.columns * CELL, 1, 1, 1};

    /* Suppression overwrites two planes, so refining needs a third. */
    struct tensor planes = {DT_FLOAT32, 3,
                            .shape = {2 + options->subpixel, scores.rows, scores.columns}};
    TRY(tensor_allocate(&planes, call->allocator, error));
    if (is_heatmap)
        read_heatmap(&given, options->activation, planes.data);
    else
        unfold_logits(&given, planes.data);
    scores.values = NULL;
    if (options->subpixel) {
        struct tensor copy = tensor_row(&planes, 2);
        scores.values = memcpy(copy.data, planes.data, tensor_bytes(&copy));
    }
    struct buffer found = {.allocator = call->allocator};
    int radius = (int)fmin(
        ceil((double)options->nms_radius / fmin(scores.stride_x, scores.stride_y)), MAX_NMS_RADIUS);
    suppress(planes.data, tensor_row(&planes, 1).data, scores.columns, scores.rows, radius,
             (float)options->threshold, &found);
    if (!options->subpixel) tensor_free(&planes);

    struct peak *peaks = (struct peak *)found.data;
    size_t count = choose_peaks(call, &scores, peaks, found.size / sizeof *peaks);
    enum status status =
        found.failed ? FAIL_MEMORY(error)
                     : describe_peaks(call, &scores, &descriptors, peaks, count, result, error);
    tensor_free(&planes);
    buffer_free(&found);
    return status;
}
