/* A detector's outputs, read in one way whatever their layout. Any thread. */
#ifndef SACCADE_MODEL_HEADS_DETECTIONS_H
#define SACCADE_MODEL_HEADS_DETECTIONS_H

#include "model/heads/scores.h"

struct box {
    float x0, y0, x1, y1;
};

/* Borrowed values, with a row for each anchor or query. */
struct columns {
    const float *values;
    size_t row_stride, column_stride;
};

struct detections {
    int64_t rows, classes;
    struct columns geometry;   /* centre x, centre y, width, height */
    struct columns objectness; /* no values if there is none */
    struct columns logits;     /* under softmax: adjacent, and followed by one for "no object" */
    enum activation activation;
    bool every_class;      /* a row is a candidate for each class, not only for its best */
    bool normalised;       /* geometry is in fractions of the input, not in its pixels */
    struct tensor held[2]; /* what the columns point into */
};

/* Fails if the outputs, the layout and the labels do not fit together. detections_free is due
 * whatever the outcome. */
enum status detections_read(const struct head_call *call, struct detections *detections,
                            struct error *error);
void detections_free(struct detections *detections);

struct box detections_box(const struct detections *detections, int64_t row);

/* Offers each candidate whose box is finite and whose score exceeds the threshold. */
void detections_rank(const struct detections *detections, float threshold, struct ranking *ranking);

#endif
