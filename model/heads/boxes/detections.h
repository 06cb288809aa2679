/* A detector's outputs, read in one way whatever their layout. Any thread. */
#ifndef SACCADE_MODEL_HEADS_DETECTIONS_H
#define SACCADE_MODEL_HEADS_DETECTIONS_H

#include "model/heads/scores.h"
#include "runtime/cpu/boxes.h"

enum { BOX_VALUES = 4 };
#define MAX_FRACTION 2.0F /* a box may reach past the input's edge */

/* Borrowed values, with a row for each anchor or query. */
struct columns {
    const float *values;
    size_t row_stride, column_stride;
};

static inline float columns_at(const struct columns *columns, int64_t row, int64_t column) {
    return columns->values[row * columns->row_stride + column * columns->column_stride];
}

struct detections {
    struct head_source source; /* of the scores */
    int64_t rows, classes;
    struct columns geometry;   /* centre x, centre y, width, height */
    bool has_corners;          /* in place of those: x0, y0, x1, y1 */
    struct columns objectness; /* no values if there is none */
    struct columns logits;     /* under softmax: adjacent, and followed by one for "no object" */
    /* If it has values, a row has one logit, which is this class's. */
    struct columns class_indices;
    enum activation activation;
    bool refuses_nan;      /* as a score, and else passes it over */
    bool every_class;      /* a row is a candidate for each class, not only for its best */
    struct tensor held[2]; /* what the columns point into */
};

/* For each layout. A settle is as in struct head. A read takes settled options and zeroed
 * detections, and fails if the outputs, the layout and the labels do not fit together.
 * detections_free is due whatever the outcome. */
typedef enum status layout_settle_fn(const struct head_call *call, struct boxes_options *options,
                                     struct error *error);
typedef enum status layout_read_fn(const struct head_call *call,
                                   const struct boxes_options *options,
                                   struct detections *detections, struct error *error);
layout_settle_fn yolo_settle, detr_settle;
layout_read_fn yolo_read, detr_read;

static inline enum status detections_refuse_key(const char *key, const char *why,
                                                struct error *error) {
    return FAIL(error, ST_BAD_MODEL, "%s; correct \"%s\" in the manifest's head", why, key);
}

void detections_free(struct detections *detections);

struct box detections_box(const struct detections *detections, int64_t row);

/* Offers each candidate whose box is finite and whose score exceeds the threshold. ST_BAD_MODEL
 * if such a score is above 1, or its class is none of the model's. */
enum status detections_rank(const struct detections *detections, float threshold,
                            struct ranking *ranking, struct error *error);

#endif
