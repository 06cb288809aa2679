/* A detector's outputs, read in one way whatever their layout. Any thread. */
#ifndef SACCADE_MODEL_HEADS_BOXES_DETECTIONS_H
#define SACCADE_MODEL_HEADS_BOXES_DETECTIONS_H

#include "model/heads/scores.h"
#include "runtime/cpu/boxes.h"

enum { BOX_VALUES = 4, MAX_HELD_OUTPUTS = 6 };
#define MAX_FRACTION 2.0F /* a box may reach past the input's edge */

/* Borrowed values, with a row for each anchor or query. */
struct columns {
    const float *values;
    size_t row_stride, column_stride;
};

static inline float columns_at(const struct columns *columns, int64_t row, int64_t column) {
    return columns->values[row * columns->row_stride + column * columns->column_stride];
}

/* Maps over the whole of the model's input. Zeroed is none. */
struct mask_maps {
    const float *values;
    int64_t rows, columns;
    int64_t prototypes;          /* how many maps all boxes share; with 0, each has its own */
    struct columns coefficients; /* of those */
    float cut;                   /* which a pixel of the mask exceeds */
};

/* Zeroed is none. */
struct poses {
    int64_t keypoints;        /* of each box */
    struct columns positions; /* x and y, every `step` columns */
    int step;
    bool has_scores;
    struct columns scores;
};

struct oriented_box {
    float x, y, width, height;
    float angle; /* of its width, in radians from the x axis towards the y axis */
};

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
    struct columns angles; /* of oriented boxes */
    struct mask_maps maps;
    struct poses poses;
    struct tensor held[MAX_HELD_OUTPUTS]; /* what the columns point into */
};

/* For each layout. A settle is as in struct head. A read takes settled options and zeroed
 * detections, and fails if the outputs, the layout and the labels do not fit together.
 * detections_free is due whatever the outcome. */
typedef enum status layout_settle_fn(const struct head_call *call, struct boxes_options *options,
                                     struct error *error);
typedef enum status layout_read_fn(const struct head_call *call,
                                   const struct boxes_options *options,
                                   struct detections *detections, struct error *error);
layout_settle_fn yolo_settle, detr_settle, torchvision_settle;
layout_read_fn yolo_read, detr_read, torchvision_read;

static inline enum status detections_refuse_key(const char *key, const char *why,
                                                struct error *error) {
    return FAIL(error, ST_BAD_MODEL, "%s; correct \"%s\" in the manifest's head", why, key);
}

void detections_free(struct detections *detections);

struct box detections_box(const struct detections *detections, int64_t row);
struct oriented_box detections_oriented_box(const struct detections *detections, int64_t row);

/* Offers each candidate whose box is finite and whose score exceeds the threshold. ST_BAD_MODEL
 * if such a score is above 1, or its class is none of the model's. */
enum status detections_rank(const struct detections *detections, float threshold,
                            struct ranking *ranking, struct error *error);

#endif
