#include "model/heads/detections.h"

#include "model/heads/outputs.h"

#include <math.h>

enum { BOX_VALUES = 4 };

static struct columns columns_from(struct columns all, size_t first) {
    if (all.values) all.values += first * all.column_stride;
    return all;
}

static float value_at(const struct columns *columns, int64_t row, int64_t column) {
    return columns->values[row * columns->row_stride + column * columns->column_stride];
}

static enum status refuse_key(const char *key, const char *why, struct error *error) {
    return FAIL(error, ST_BAD_MODEL, "%s; correct \"%s\" in the manifest's head", why, key);
}

static enum status read_yolo(const struct head_call *call, struct detections *detections,
                             struct error *error) {
    const struct boxes_options *options = &call->options->boxes;
    if (*options->logits || *options->boxes)
        return refuse_key(*options->logits ? "logits" : "boxes",
                          "YOLO's layouts have one output, which \"predictions\" names", error);
    if (options->activation == ACTIVATION_SOFTMAX)
        return refuse_key("activation", "YOLO's layouts take sigmoid or none", error);
    struct head_source source;
    TRY(head_find_source(call, "predictions", options->predictions, 0, &source, error));

    bool v5 = options->layout == BOX_LAYOUT_YOLOV5;
    const int64_t *shape = source.tensor->shape;
    int first_class = v5 ? BOX_VALUES + 1 : BOX_VALUES;
    if (source.tensor->rank != 2 || shape[v5 ? 1 : 0] <= first_class)
        return FAIL_SOURCE(error, &source,
                           v5 ? "the \"layout\" yolov5 needs [boxes, 5 + classes]"
                              : "the \"layout\" yolov8 needs [4 + classes, boxes]");
    detections->rows = shape[v5 ? 0 : 1];
    detections->classes = shape[v5 ? 1 : 0] - first_class;
    if (head_check_labels(call, &source, detections->classes, error) != ST_OK)
        return FAIL(error, ST_BAD_MODEL, "%s, or \"layout\"", error->message);

    TRY(head_read_floats(call, &source, &detections->held[0], error));
    size_t stride = (size_t)shape[1];
    struct columns all = {detections->held[0].data, v5 ? stride : 1, v5 ? 1 : stride};
    detections->geometry = all;
    if (v5) detections->objectness = columns_from(all, BOX_VALUES);
    detections->logits = columns_from(all, first_class);
    detections->activation =
        options->activation == ACTIVATION_AUTO ? ACTIVATION_NONE : options->activation;
    return ST_OK;
}

static enum status read_detr(const struct head_call *call, struct detections *detections,
                             struct error *error) {
    const struct boxes_options *options = &call->options->boxes;
    if (*options->predictions)
        return refuse_key("predictions",
                          "DETR's layout has two outputs, which \"logits\" and \"boxes\" name",
                          error);
    struct head_source logits;
    struct head_source boxes;
    TRY(head_find_source(call, "logits", options->logits, 0, &logits, error));
    TRY(head_find_source(call, "boxes", options->boxes, 1, &boxes, error));

    detections->activation =
        options->activation == ACTIVATION_AUTO ? ACTIVATION_SOFTMAX : options->activation;
    bool softmax = detections->activation == ACTIVATION_SOFTMAX;
    const int64_t *shape = logits.tensor->shape;
    if (logits.tensor->rank != 2 || shape[1] <= softmax)
        return FAIL_SOURCE(error, &logits,
                           softmax ? "the \"layout\" detr needs [queries, classes + 1]"
                                   : "the \"layout\" detr needs [queries, classes]");
    if (boxes.tensor->rank != 2 || boxes.tensor->shape[0] != shape[0] ||
        boxes.tensor->shape[1] != BOX_VALUES)
        return FAIL_SOURCE(error, &boxes,
                           "the \"layout\" detr needs [queries, 4], a row for each of the logits'");
    detections->rows = shape[0];
    detections->classes = shape[1] - softmax;
    if (head_check_labels(call, &logits, detections->classes, error) != ST_OK)
        return FAIL(error, ST_BAD_MODEL,
                    "%s, or \"activation\": only under softmax is the last logit \"no object\"",
                    error->message);

    TRY(head_read_floats(call, &logits, &detections->held[0], error));
    TRY(head_read_floats(call, &boxes, &detections->held[1], error));
    detections->logits = (struct columns){detections->held[0].data, (size_t)shape[1], 1};
    detections->geometry = (struct columns){detections->held[1].data, BOX_VALUES, 1};
    detections->every_class = !softmax;
    detections->normalised = true;
    return ST_OK;
}

enum status detections_read(const struct head_call *call, struct detections *detections,
                            struct error *error) {
    *detections = (struct detections){0};
    int64_t layout = call->options->boxes.layout;
    return (layout == BOX_LAYOUT_DETR ? read_detr : read_yolo)(call, detections, error);
}

void detections_free(struct detections *detections) {
    for (int i = 0; i < LENGTH(detections->held); i++) tensor_free(&detections->held[i]);
}

struct box detections_box(const struct detections *detections, int64_t row) {
    float x = value_at(&detections->geometry, row, 0);
    float y = value_at(&detections->geometry, row, 1);
    float half_width = value_at(&detections->geometry, row, 2) / 2;
    float half_height = value_at(&detections->geometry, row, 3) / 2;
    return (struct box){x - half_width, y - half_height, x + half_width, y + half_height};
}

/* The first of equals. A NaN never wins. */
static int64_t best_class(const struct detections *detections, int64_t row) {
    int64_t best = 0;
    float largest = -INFINITY;
    for (int64_t i = 0; i < detections->classes; i++) {
        float logit = value_at(&detections->logits, row, i);
        if (!(logit > largest)) continue;
        best = i;
        largest = logit;
    }
    return best;
}

static void rank_row(const struct detections *detections, int64_t row, float threshold,
                     struct ranking *ranking) {
    const struct columns *logits = &detections->logits;
    struct scorer scorer = scorer_make(
        detections->activation, logits->values + row * logits->row_stride, detections->classes + 1);
    float objectness = 1;
    if (detections->objectness.values) {
        objectness = scorer_score(&scorer, value_at(&detections->objectness, row, 0));
        if (!(objectness > threshold)) return;
    }
    int64_t first = detections->every_class ? 0 : best_class(detections, row);
    int64_t end = detections->every_class ? detections->classes : first + 1;
    for (int64_t i = first; i < end; i++) {
        float score = objectness * scorer_score(&scorer, value_at(logits, row, i));
        if (score > threshold) ranking_offer(ranking, (struct ranked){score, 0, row, i});
    }
}

void detections_rank(const struct detections *detections, float threshold,
                     struct ranking *ranking) {
    for (int64_t row = 0; row < detections->rows; row++) {
        struct box box = detections_box(detections, row);
        if (isfinite(box.x1 - box.x0) && isfinite(box.y1 - box.y0))
            rank_row(detections, row, threshold, ranking);
    }
}
