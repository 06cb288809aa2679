/* torchvision's layout: an output for each thing that is known of the boxes. Its detectors give
 * them in several orders, and ONNX files seldom name them, so their types and shapes tell them
 * apart. */
#include "model/heads/boxes/detections.h"

#define MASK_CUT 0.5F

enum part { BOXES, SCORES, LABELS, MASKS, KEYPOINTS, KEYPOINT_SCORES, PARTS };
_Static_assert((int)PARTS <= (int)MAX_HELD_OUTPUTS, "each may need converting");

static bool could_be(enum part part, const struct tensor *tensor, const struct head_source *found) {
    static const int ranks[PARTS] = {2, 1, 1, 4, 3, 2};
    const int64_t *shape = tensor->shape;
    if (tensor->rank != ranks[part] || (dtype_kind(tensor->dtype) == 'f') == (part == LABELS))
        return false;
    if (part == BOXES) return shape[1] == BOX_VALUES;
    if (shape[0] != found[BOXES].tensor->shape[0]) return false;
    if (part == MASKS) return shape[1] == 1 && shape[2] && shape[3];
    if (part == KEYPOINTS) return shape[2] == 2 || shape[2] == MAX_KEYPOINT_VALUES;
    return part != KEYPOINT_SCORES || (tensor != found[BOXES].tensor && found[KEYPOINTS].tensor &&
                                       shape[1] == found[KEYPOINTS].tensor->shape[1]);
}

/* The first that fits, unless another has the usual name. */
static enum status find_parts(const struct head_call *call, struct head_source found[PARTS],
                              struct error *error) {
    static const char *const names[PARTS] = {"boxes", "scores",    "labels",
                                             "masks", "keypoints", "keypoints_scores"};
    for (int part = 0; part < PARTS; part++) {
        found[part] = (struct head_source){0};
        for (const struct named_tensor *output = call->outputs;
             output < call->outputs + call->output_count; output++)
            if ((!found[part].tensor || strcmp(output->name, names[part]) == 0) &&
                could_be((enum part)part, &output->tensor, found))
                found[part] = (struct head_source){&output->tensor, output->name, "layout"};
        if (part <= LABELS && !found[part].tensor)
            return detections_refuse_key("layout",
                                         "the layout torchvision needs boxes [N, 4], their scores "
                                         "[N] and their labels [N] as integers",
                                         error);
    }
    return ST_OK;
}

enum status torchvision_settle(const struct head_call *call, struct boxes_options *options,
                               struct error *error) {
    if (*options->predictions || *options->logits || *options->boxes || *options->prototypes)
        return detections_refuse_key("layout", "the layout torchvision finds its own outputs",
                                     error);
    struct head_source found[PARTS];
    TRY(find_parts(call, found, error));
    if (options->task == TASK_ORIENTED || (options->task == TASK_SEGMENT && !found[MASKS].tensor) ||
        (options->task == TASK_POSE && !found[KEYPOINTS].tensor))
        return detections_refuse_key("task", "the model has no output for that task", error);
    if (options->activation != ACTIVATION_AUTO && options->activation != ACTIVATION_NONE)
        return detections_refuse_key("activation", "the layout torchvision has scores", error);
    options->activation = ACTIVATION_NONE;
    options->is_settled = true;
    return ST_OK;
}

static struct columns rows_of(const struct tensor *matrix) {
    return (struct columns){matrix->data, matrix->rank > 1 ? (size_t)matrix->shape[1] : 1, 1};
}

enum status torchvision_read(const struct head_call *call, const struct boxes_options *options,
                             struct detections *detections, struct error *error) {
    struct head_source found[PARTS];
    struct tensor *held = detections->held;
    TRY(find_parts(call, found, error));
    if (options->task != TASK_AUTO && options->task != TASK_SEGMENT) found[MASKS].tensor = NULL;
    if (options->task != TASK_AUTO && options->task != TASK_POSE) found[KEYPOINTS].tensor = NULL;
    for (int part = 0; part < PARTS; part++)
        if (found[part].tensor) TRY(head_read_floats(call, &found[part], &held[part], error));
    detections->source = found[SCORES];
    detections->rows = held[BOXES].shape[0];
    detections->classes = call->labels->count ? call->labels->count : INT32_MAX;
    detections->geometry = rows_of(&held[BOXES]);
    detections->has_corners = true;
    detections->logits = rows_of(&held[SCORES]);
    detections->class_indices = rows_of(&held[LABELS]);
    if (found[MASKS].tensor)
        detections->maps = (struct mask_maps){held[MASKS].data, held[MASKS].shape[2],
                                              held[MASKS].shape[3], .cut = MASK_CUT};
    if (!found[KEYPOINTS].tensor) return ST_OK;
    const int64_t *shape = held[KEYPOINTS].shape;
    detections->poses = (struct poses){shape[1],
                                       {held[KEYPOINTS].data, (size_t)(shape[1] * shape[2]), 1},
                                       (int)shape[2],
                                       .has_scores = found[KEYPOINT_SCORES].tensor != NULL,
                                       .scores = rows_of(&held[KEYPOINT_SCORES])};
    return ST_OK;
}
