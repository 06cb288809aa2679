/* DETR's layout: a row of logits and a box for each query. */
#include "model/heads/boxes/detections.h"
#include "model/heads/evidence.h"

#include <math.h>

static enum status find_sources(const struct head_call *call, const struct boxes_options *options,
                                struct head_source *logits, struct head_source *boxes,
                                struct error *error) {
    if (*options->predictions)
        return detections_refuse_key(
            "predictions", "DETR's layout has two outputs, which \"logits\" and \"boxes\" name",
            error);
    if (options->task > TASK_DETECT)
        return detections_refuse_key("task", "DETR's layout has only boxes", error);
    TRY(head_find_source(call, "logits", options->logits, 0, logits, error));
    TRY(head_find_source(call, "boxes", options->boxes, 1, boxes, error));
    const int64_t *shape = logits->tensor->shape;
    if (logits->tensor->rank != 2 || shape[1] <= options->has_no_object)
        return FAIL_SOURCE(error, logits,
                           options->has_no_object
                               ? "the \"layout\" detr needs [queries, classes + 1]"
                               : "the \"layout\" detr needs [queries, classes]");
    if (boxes->tensor->rank != 2 || boxes->tensor->shape[0] != shape[0] ||
        boxes->tensor->shape[1] != BOX_VALUES)
        return FAIL_SOURCE(error, boxes,
                           "the \"layout\" detr needs [queries, 4], a row for each of the logits'");
    return ST_OK;
}

/* Most queries find nothing. Under a softmax they say so with their last logit, and under a sigmoid
 * by having none above 0. */
static bool vote_on_sigmoid(const struct tensor *logits, void *context) {
    int64_t *votes = context;
    for (int row = 0; row < logits->shape[0]; row++) {
        const float *values = tensor_row(logits, row).data;
        float best = -INFINITY;
        for (int64_t i = 0; i < logits->shape[1]; i++) best = fmaxf(best, values[i]);
        *votes += best < 0 && values[logits->shape[1] - 1] < best ? 1 : -1;
    }
    return false;
}

static enum status settle_activation(const struct head_call *call, const struct head_source *logits,
                                     struct boxes_options *options, struct error *error) {
    struct evidence evidence;
    int64_t columns = logits->tensor->shape[1];
    TRY(evidence_gather(call, logits, PROBE_HUGE, (size_t)columns, &evidence, error));
    bool are_scores = evidence.is_bounded && evidence.most > 0;
    if (options->activation == ACTIVATION_AUTO && are_scores) options->activation = ACTIVATION_NONE;
    if (options->activation == ACTIVATION_NONE) {
        options->has_no_object = evidence.is_softmax && call->labels->count != columns;
        return score_check_both(logits, evidence.least, evidence.most, error);
    }
    if (options->activation != ACTIVATION_AUTO)
        return are_scores ? evidence_refuse_twice(logits, error) : ST_OK;

    int64_t votes = 0;
    options->activation = ACTIVATION_SOFTMAX;
    if (!call->labels->count)
        TRY(evidence_visit(call, logits, PROBE_BLACK, vote_on_sigmoid, &votes, error));
    if (votes <= 0) return ST_OK;
    return FAIL_KEY(error, logits, "activation",
                    "its last logit does not act as \"no object\", so use sigmoid, as for "
                    "Deformable DETR and RT-DETR, or softmax if it is that after all");
}

enum status detr_settle(const struct head_call *call, struct boxes_options *options,
                        struct error *error) {
    struct head_source logits;
    struct head_source boxes;
    options->has_no_object =
        options->activation == ACTIVATION_AUTO || options->activation == ACTIVATION_SOFTMAX;
    TRY(find_sources(call, options, &logits, &boxes, error));
    TRY(settle_activation(call, &logits, options, error));
    options->is_settled = true;
    if (options->coordinates != COORDINATES_AUTO) return ST_OK;
    options->coordinates = COORDINATES_FRACTIONS;
    struct evidence evidence;
    TRY(evidence_gather(call, &boxes, PROBE_BLACK, BOX_VALUES, &evidence, error));
    if (evidence.least >= 1 - MAX_FRACTION && evidence.most <= MAX_FRACTION) return ST_OK;
    return FAIL_KEY(error, &boxes, "coordinates",
                    "it is not in fractions of the input, so use pixels if it holds centres and "
                    "sizes in those");
}

enum status detr_read(const struct head_call *call, const struct boxes_options *options,
                      struct detections *detections, struct error *error) {
    struct head_source *logits = &detections->source;
    struct head_source boxes;
    TRY(find_sources(call, options, logits, &boxes, error));
    const int64_t *shape = logits->tensor->shape;
    detections->rows = shape[0];
    detections->classes = shape[1] - options->has_no_object;
    if (head_check_labels(call, logits, detections->classes, error) != ST_OK)
        return FAIL(error, ST_BAD_MODEL,
                    "%s, or \"activation\": only under softmax is the last logit \"no object\"",
                    error->message);

    TRY(head_read_floats(call, logits, &detections->held[0], error));
    TRY(head_read_floats(call, &boxes, &detections->held[1], error));
    detections->logits = (struct columns){detections->held[0].data, (size_t)shape[1], 1};
    detections->geometry = (struct columns){detections->held[1].data, BOX_VALUES, 1};
    detections->every_class = !options->has_no_object;
    return ST_OK;
}
