#include "model/heads/boxes/detections.h"

#include <math.h>

enum { BLOCK_ROWS = 1024 };

void detections_free(struct detections *detections) {
    for (int i = 0; i < LENGTH(detections->held); i++) tensor_free(&detections->held[i]);
}

struct box detections_box(const struct detections *detections, int64_t row) {
    float values[BOX_VALUES];
    for (int i = 0; i < BOX_VALUES; i++) values[i] = columns_at(&detections->geometry, row, i);
    if (detections->has_corners) return (struct box){values[0], values[1], values[2], values[3]};
    float half_width = values[2] / 2;
    float half_height = values[3] / 2;
    return (struct box){values[0] - half_width, values[1] - half_height, values[0] + half_width,
                        values[1] + half_height};
}

struct oriented_box detections_oriented_box(const struct detections *detections, int64_t row) {
    const struct columns *box = &detections->geometry;
    return (struct oriented_box){columns_at(box, row, 0), columns_at(box, row, 1),
                                 columns_at(box, row, 2), columns_at(box, row, 3),
                                 columns_at(&detections->angles, row, 0)};
}

/* The first of equals. A NaN never wins. */
static int64_t best_class(const struct detections *detections, int64_t row) {
    int64_t best = 0;
    float largest = -INFINITY;
    for (int64_t i = 0; i < detections->classes; i++) {
        float logit = columns_at(&detections->logits, row, i);
        if (!(logit > largest)) continue;
        best = i;
        largest = logit;
    }
    return best;
}

/* Of each row's logits; -infinity where that is unknown. Where a class's logits are adjacent, as
 * YOLO's are, this reads them in vectors, and spares most rows a walk across the planes. */
static void find_largest(const struct detections *detections, int64_t first, int rows,
                         float *restrict largest) {
    const struct columns *logits = &detections->logits;
    for (int i = 0; i < rows; i++) largest[i] = -INFINITY;
    if (logits->row_stride != 1 || detections->every_class || detections->class_indices.values)
        return;
    for (int64_t column = 0; column < detections->classes; column++) {
        const float *values = logits->values + column * logits->column_stride + first;
        for (int i = 0; i < rows; i++) largest[i] = values[i] > largest[i] ? values[i] : largest[i];
    }
}

/* For a score that does not exceed the threshold. */
static enum status pass_over(const struct detections *detections, float score,
                             struct error *error) {
    return isnan(score) && detections->refuses_nan ? score_refuse_nan(&detections->source, error)
                                                   : ST_OK;
}

static enum status rank_row(const struct detections *detections, int64_t row, float largest,
                            float threshold, struct ranking *ranking, struct error *error) {
    const struct columns *logits = &detections->logits;
    struct scorer scorer = scorer_make(
        detections->activation, logits->values + row * logits->row_stride, detections->classes + 1);
    float objectness = 1;
    if (detections->objectness.values) {
        objectness = scorer_score(&scorer, columns_at(&detections->objectness, row, 0));
        if (!(objectness > threshold)) return pass_over(detections, objectness, error);
    }
    if (largest > -INFINITY && objectness * scorer_score(&scorer, largest) <= threshold)
        return ST_OK;
    int64_t first = detections->every_class ? 0 : best_class(detections, row);
    int64_t end = detections->every_class ? detections->classes : first + 1;
    for (int64_t i = first; i < end; i++) {
        float of_class = scorer_score(&scorer, columns_at(logits, row, i));
        float score = objectness * of_class;
        if (!(score > threshold)) {
            TRY(pass_over(detections, score, error));
            continue;
        }
        TRY(score_check_both(&detections->source, objectness, of_class, error));
        ranking_offer(ranking, (struct ranked){score_clamp(score), 0, row, i});
    }
    return ST_OK;
}

static enum status rank_indexed_row(const struct detections *detections, int64_t row,
                                    float threshold, struct ranking *ranking, struct error *error) {
    float score = columns_at(&detections->logits, row, 0);
    double index = columns_at(&detections->class_indices, row, 0);
    if (!(score > threshold)) return pass_over(detections, score, error);
    TRY(score_check_both(&detections->source, score, score, error));
    if (!(index >= 0 && index < (double)detections->classes && index == floor(index)))
        return FAIL(error, ST_BAD_MODEL,
                    "the output %s gives a box the class %g, which is none of the model's; correct "
                    "\"labels\" or \"layout\" in the manifest's head",
                    detections->source.name, index);
    ranking_offer(ranking, (struct ranked){score_clamp(score), 0, row, (int64_t)index});
    return ST_OK;
}

enum status detections_rank(const struct detections *detections, float threshold,
                            struct ranking *ranking, struct error *error) {
    float largest[BLOCK_ROWS];
    for (int64_t row = 0; row < detections->rows; row++) {
        int64_t left = detections->rows - row;
        if (row % BLOCK_ROWS == 0)
            find_largest(detections, row, left < BLOCK_ROWS ? (int)left : BLOCK_ROWS, largest);
        struct box box = detections_box(detections, row);
        if (!isfinite(box.x1 - box.x0) || !isfinite(box.y1 - box.y0) ||
            (detections->angles.values && !isfinite(columns_at(&detections->angles, row, 0)))) {
            TRY(pass_over(detections, columns_at(&detections->logits, row, 0), error));
            continue;
        }
        TRY(detections->class_indices.values
                ? rank_indexed_row(detections, row, threshold, ranking, error)
                : rank_row(detections, row, largest[row % BLOCK_ROWS], threshold, ranking, error));
    }
    return ST_OK;
}
