/* YOLO's layouts: one output, with a box's values side by side. Models for segmentation, pose and
 * oriented boxes add values after the classes, and end-to-end ones give a box, its score and its
 * class before those. Their shapes pass for a plain detector's, so where neither the manifest nor
 * Ultralytics' metadata names the task, only values and labels tell them apart. */
#include "model/heads/boxes/detections.h"
#include "model/heads/evidence.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SCORE = BOX_VALUES, CLASS, END_TO_END_VALUES };
enum {
    MIN_PROTOTYPES = 4,     /* a map with fewer channels is likelier a second task's logits */
    MIN_JUDGED_SIDE = 32,   /* on a smaller input, pixels could pass for fractions */
    MIN_CORNER_BOXES = 100, /* so many are never all larger than their centres, by chance */
    MAX_LOGIT = 30
};

static int first_class(const struct boxes_options *options) {
    return options->layout == BOX_LAYOUT_YOLOV5 ? BOX_VALUES + 1 : BOX_VALUES;
}

/* The output, with its boxes along one of its axes. */
struct table {
    struct columns all;
    int64_t boxes, values;
};

static struct table table_of(const struct tensor *tensor, int box_axis) {
    size_t stride = (size_t)tensor->shape[1];
    return (struct table){{tensor->data, box_axis ? 1 : stride, box_axis ? stride : 1},
                          tensor->shape[box_axis],
                          tensor->shape[!box_axis]};
}

static enum status find_source(const struct head_call *call, const struct boxes_options *options,
                               struct head_source *source, struct error *error) {
    if (*options->logits || *options->boxes)
        return detections_refuse_key(*options->logits ? "logits" : "boxes",
                                     "YOLO's layouts have one output, which \"predictions\" names",
                                     error);
    if (options->activation == ACTIVATION_SOFTMAX)
        return detections_refuse_key("activation", "YOLO's layouts take sigmoid or none", error);
    return head_find_source(call, "predictions", options->predictions, 0, source, error);
}

static enum status refuse_shape(const struct boxes_options *options,
                                const struct head_source *source, struct error *error) {
    return FAIL_SOURCE(
        error, source,
        options->layout == BOX_LAYOUT_END_TO_END
            ? "the \"layout\" end_to_end needs [boxes, 6 or more]: a box, its score and its class"
        : options->layout == BOX_LAYOUT_YOLOV5
            ? "the \"layout\" yolov5 needs [boxes, 5 + classes]"
            : "the \"layout\" yolov8 needs [4 + classes, boxes]");
}

/* What the probes show, if the boxes lie along one axis. */
struct survey {
    int64_t boxes, values;
    int64_t first_unbounded, last_unbounded; /* of the values after a box, outside 0..1 */
    float most;                              /* of those values */
    float largest_coordinate;
    bool has_negative_size;
    /* With the boxes that are not all zeros read as x0, y0, x1, y1. */
    int64_t upright_boxes, inverted_boxes;
    float last_start, first_end; /* along x */
    bool has_score;              /* some value at SCORE is above 0 */
    bool has_scored_zero;        /* and is followed by 0 */
    bool has_non_class;          /* some value at CLASS is no index */
    float largest_class;
};

static void survey_box(const struct table *table, int64_t row, struct survey *survey) {
    float box[BOX_VALUES];
    for (int i = 0; i < BOX_VALUES; i++) {
        box[i] = columns_at(&table->all, row, i);
        if (isfinite(box[i]))
            survey->largest_coordinate = fmaxf(survey->largest_coordinate, box[i]);
    }
    survey->has_negative_size |= box[2] < 0 || box[3] < 0;
    survey->inverted_boxes += box[2] < box[0] || box[3] < box[1];
    if (box[2] > box[0] && box[3] > box[1]) {
        survey->upright_boxes++;
        survey->last_start = fmaxf(survey->last_start, box[0]);
        survey->first_end = fminf(survey->first_end, box[2]);
    }
    for (int64_t i = BOX_VALUES; i < table->values; i++) {
        float value = columns_at(&table->all, row, i);
        survey->most = fmaxf(survey->most, value);
        if (isnan(value) || score_is_valid(value)) continue;
        if (i < survey->first_unbounded) survey->first_unbounded = i;
        if (i > survey->last_unbounded) survey->last_unbounded = i;
    }
    if (table->values < END_TO_END_VALUES) return;
    float index = columns_at(&table->all, row, CLASS);
    bool is_scored = columns_at(&table->all, row, SCORE) > 0;
    survey->has_score |= is_scored;
    survey->has_scored_zero |= is_scored && index == 0;
    survey->has_non_class |= !(index >= 0 && index == floorf(index));
    survey->largest_class = fmaxf(survey->largest_class, index);
}

static bool survey_both_axes(const struct tensor *floats, void *context) {
    struct survey *surveys = context;
    for (int axis = 0; axis < 2; axis++) {
        struct table table = table_of(floats, axis);
        for (int64_t row = 0; table.values > BOX_VALUES && row < table.boxes; row++)
            survey_box(&table, row, &surveys[axis]);
    }
    return true;
}

static struct survey survey_begin(int64_t boxes, int64_t values) {
    return (struct survey){boxes, values, .first_unbounded = INT64_MAX, .first_end = INFINITY};
}

/* Read as corners, most centres and sizes are inverted. So are some true corners, from a model
 * whose distances may be negative, as YOLO26's may. */
static bool are_centres(const struct survey *survey) {
    return !survey->has_negative_size && 2 * survey->inverted_boxes > survey->upright_boxes;
}

/* An untrained model's sizes may all exceed all of its centres, so some boxes must lie apart. */
static bool are_corners(const struct survey *survey) {
    return !survey->inverted_boxes && survey->upright_boxes >= MIN_CORNER_BOXES &&
           survey->last_start - survey->first_end > survey->largest_coordinate / 8;
}

static bool is_end_to_end(const struct survey *rows, const struct yolo_hints *hints,
                          int64_t known_classes) {
    if (rows->values < END_TO_END_VALUES || rows->has_non_class || rows->first_unbounded == SCORE)
        return false;
    if (hints->is_end_to_end) return true;
    /* A model that suppresses by itself may find nothing. */
    if (!rows->has_score) return rows->values == END_TO_END_VALUES && !rows->largest_coordinate;
    /* One more value is an oriented box's angle. */
    if (rows->values == END_TO_END_VALUES + 1) return false;
    if (rows->largest_class > 1) return true;
    /* A class of 0 or 1 could also be the first score of yolov5. */
    if (rows->values > END_TO_END_VALUES &&
        (are_centres(rows) || rows->first_unbounded != END_TO_END_VALUES))
        return false;
    return rows->has_scored_zero || (!rows->inverted_boxes && known_classes != 1);
}

/* A segmentation model has a value in each box for each channel of another output. */
static int64_t count_prototypes(const struct head_call *call, int64_t available) {
    for (int i = call->output_count - 1; i >= 0; i--) {
        const struct tensor *map = &call->outputs[i].tensor;
        if (map->rank == 3 && map->shape[0] < available) return map->shape[0];
    }
    return 0;
}

static enum status find_prototypes(const struct head_call *call,
                                   const struct boxes_options *options, struct head_source *source,
                                   struct error *error) {
    int position = call->output_count - 1;
    while (position > 1 && call->outputs[position].tensor.rank != 3) position--;
    TRY(head_find_source(call, "prototypes", options->prototypes, position ? position : 1, source,
                         error));
    if (source->tensor->rank == 3 && tensor_count(source->tensor)) return ST_OK;
    return FAIL_SOURCE(error, source,
                       "the \"task\" segment needs prototypes [channels, height, width]");
}

/* The manifest's word comes before the metadata's. A model that is asked only to detect keeps its
 * other values. */
static enum status settle_task(const struct head_call *call, struct boxes_options *options,
                               struct error *error) {
    struct yolo_hints *hints = &options->hints;
    if (options->task == TASK_AUTO && options->keypoints) options->task = TASK_POSE;
    if (options->task == TASK_AUTO && *options->prototypes) options->task = TASK_SEGMENT;
    if (options->task > TASK_DETECT) hints->task = (enum box_task)options->task;
    if (options->task == TASK_AUTO || hints->task == TASK_ORIENTED) options->task = hints->task;
    if (options->keypoints) hints->keypoints = (int)options->keypoints;
    if (options->keypoint_values) hints->keypoint_values = (int)options->keypoint_values;
    if (hints->keypoint_values < 2) hints->keypoint_values = MAX_KEYPOINT_VALUES;
    hints->is_end_to_end |= options->layout == BOX_LAYOUT_END_TO_END;

    struct head_source prototypes = {0};
    if (hints->task == TASK_SEGMENT) TRY(find_prototypes(call, options, &prototypes, error));
    if (hints->task == TASK_POSE && !hints->keypoints)
        return detections_refuse_key("keypoints", "the task pose needs the number of each box's",
                                     error);
    options->extra_values = prototypes.tensor ? prototypes.tensor->shape[0]
                            : hints->task == TASK_POSE
                                ? (int64_t)hints->keypoints * hints->keypoint_values
                                : hints->task == TASK_ORIENTED;
    return ST_OK;
}

/* Of the values that follow the classes. */
static enum status count_extra(const struct head_call *call, const struct head_source *source,
                               const struct survey *survey, int64_t known_classes,
                               struct boxes_options *options, struct error *error) {
    int64_t available = survey->values - first_class(options);
    bool is_told = options->hints.task > TASK_DETECT;
    int64_t extra = is_told ? options->extra_values : count_prototypes(call, available);
    bool are_scores = options->activation != ACTIVATION_SIGMOID;
    if (known_classes) {
        int64_t rest = available - known_classes;
        /* A lone one is an oriented box's angle. */
        bool begins_there =
            rest > 1 && are_scores && survey->first_unbounded == survey->values - rest;
        if (!is_told && (rest == extra || begins_there)) options->extra_values = rest;
        if (options->extra_values == rest || call->labels->count) return ST_OK;
        char text[160];
        snprintf(text, sizeof text,
                 "that makes %" PRId64 " classes, and the model's metadata names %" PRId64,
                 available - options->extra_values, known_classes);
        return FAIL_KEY(error, source, "layout", text);
    }
    if (is_told || (are_scores && survey->last_unbounded >= survey->values - extra))
        options->extra_values = extra;
    else if (extra >= MIN_PROTOTYPES)
        return FAIL_KEY(error, source, "labels",
                        "another output may be a segmentation model's prototypes, whose "
                        "coefficients would pass for classes, so name the classes");
    return ST_OK;
}

static enum status check_scores(const struct head_source *source, const struct survey *survey,
                                int64_t known_classes, const struct boxes_options *options,
                                struct error *error) {
    bool is_bounded = survey->first_unbounded >= survey->values - options->extra_values;
    bool are_logits = options->activation == ACTIVATION_SIGMOID;
    if (are_logits && is_bounded && survey->most > 0) return evidence_refuse_twice(source, error);
    if (are_logits ? known_classes || survey->most <= MAX_LOGIT : is_bounded) return ST_OK;
    if (known_classes || (!are_logits && survey->first_unbounded <= first_class(options)))
        return FAIL_KEY(error, source, "activation",
                        "its scores are not from 0 to 1, so they are logits, which need sigmoid, "
                        "or it has another \"layout\"");
    return FAIL_KEY(
        error, source, "labels",
        "some values after the box are no scores, as in a model for pose, segmentation "
        "or oriented boxes or in another \"layout\", so give its \"task\" or name the classes");
}

static enum status settle_coordinates(const struct head_call *call,
                                      const struct head_source *source, const struct survey *survey,
                                      int64_t known_classes, struct boxes_options *options,
                                      struct error *error) {
    if (options->coordinates != COORDINATES_AUTO) return ST_OK;
    int side = call->map->seen_width > call->map->seen_height ? call->map->seen_width
                                                              : call->map->seen_height;
    float largest = survey->largest_coordinate;
    bool are_fractions = side >= MIN_JUDGED_SIDE && largest > 0 && largest <= MAX_FRACTION;
    options->coordinates = are_fractions ? COORDINATES_FRACTIONS : COORDINATES_PIXELS;
    if (options->is_end_to_end) return ST_OK;
    if ((survey->has_negative_size && largest < (float)side / 4) || are_corners(survey))
        return FAIL_KEY(error, source, "coordinates",
                        "its boxes look like corners or undecoded offsets, so have the model give "
                        "centres and sizes, or use pixels or fractions if it does");
    /* Where everything is from 0 to 1, nothing else shows that the axes are the other way round. */
    if (are_fractions && !known_classes && survey->values > survey->boxes + first_class(options))
        return FAIL_KEY(error, source, "labels",
                        "that makes more classes than boxes, as in another \"layout\", so name the "
                        "classes");
    return ST_OK;
}

static int choose_box_axis(const struct boxes_options *options, const struct survey *surveys,
                           int64_t known_classes) {
    int axis = options->layout == BOX_LAYOUT_YOLOV8;
    int64_t values = first_class(options) + known_classes;
    bool is_transposed =
        known_classes && surveys[!axis].values == values && surveys[axis].values != values &&
        (surveys[axis].first_unbounded < values || !surveys[axis].last_unbounded) &&
        options->hints.task <= TASK_DETECT;
    return is_transposed ? !axis : axis;
}

enum status yolo_settle(const struct head_call *call, struct boxes_options *options,
                        struct error *error) {
    struct head_source source;
    TRY(find_source(call, options, &source, error));
    if (source.tensor->rank != 2) return refuse_shape(options, &source, error);
    TRY(settle_task(call, options, error));
    const int64_t *shape = source.tensor->shape;
    struct survey surveys[] = {survey_begin(shape[0], shape[1]), survey_begin(shape[1], shape[0])};
    TRY(evidence_visit(call, &source, PROBE_HUGE, survey_both_axes, surveys, error));

    int64_t known_classes = options->hints.classes ? options->hints.classes : call->labels->count;
    options->is_end_to_end = is_end_to_end(&surveys[0], &options->hints, known_classes);
    if (options->is_end_to_end && options->activation == ACTIVATION_SIGMOID)
        return evidence_refuse_twice(&source, error);
    if (options->layout == BOX_LAYOUT_END_TO_END && !options->is_end_to_end)
        return refuse_shape(options, &source, error);
    if (options->is_end_to_end && options->extra_values &&
        shape[1] != END_TO_END_VALUES + options->extra_values)
        return FAIL_KEY(error, &source, "task",
                        "its task has another number of values for each box");
    options->has_corners = options->is_end_to_end && !options->hints.is_rt_detr &&
                           options->task != TASK_ORIENTED &&
                           (options->hints.is_end_to_end || !are_centres(&surveys[0]));
    options->box_axis =
        options->is_end_to_end ? 0 : choose_box_axis(options, surveys, known_classes);
    const struct survey *survey = &surveys[options->box_axis];
    if (!options->is_end_to_end) {
        if (survey->values <= first_class(options)) return refuse_shape(options, &source, error);
        TRY(count_extra(call, &source, survey, known_classes, options, error));
        int64_t classes = survey->values - first_class(options) - options->extra_values;
        if (classes < 1) return refuse_shape(options, &source, error);
        if (head_check_labels(call, &source, classes, error) != ST_OK)
            return FAIL(error, ST_BAD_MODEL, "%s, or \"layout\"", error->message);
        const struct survey *swapped = &surveys[!options->box_axis];
        if (!known_classes && survey->most == 0 && swapped->most > 0 && !swapped->last_unbounded)
            return FAIL_KEY(error, &source, "layout", "it has scores only along its other axis");
        TRY(check_scores(&source, survey, known_classes, options, error));
    }
    TRY(settle_coordinates(call, &source, survey, known_classes, options, error));
    if (options->activation == ACTIVATION_AUTO) options->activation = ACTIVATION_NONE;
    /* A model that suppresses by itself gives no box for any probe, and so shows nothing. */
    options->is_settled = survey->largest_coordinate > 0 || options->hints.is_end_to_end;
    return ST_OK;
}

static struct columns columns_from(struct columns all, size_t first) {
    if (all.values) all.values += first * all.column_stride;
    return all;
}

static enum status read_extra(const struct head_call *call, const struct boxes_options *options,
                              struct columns extra, struct detections *detections,
                              struct error *error) {
    int step = options->hints.keypoint_values;
    if (options->task == TASK_ORIENTED) detections->angles = extra;
    if (options->task == TASK_POSE) {
        struct columns scores = columns_from(extra, step - 1);
        scores.column_stride *= step;
        detections->poses = (struct poses){options->hints.keypoints, extra, step, step > 2, scores};
    }
    if (options->task != TASK_SEGMENT) return ST_OK;
    struct head_source source;
    struct tensor *maps = &detections->held[1];
    TRY(find_prototypes(call, options, &source, error));
    if (source.tensor->shape[0] != options->extra_values)
        return FAIL_SOURCE(error, &source, "it had another number of channels at load");
    TRY(head_read_floats(call, &source, maps, error));
    detections->maps =
        (struct mask_maps){maps->data, maps->shape[1], maps->shape[2], maps->shape[0], extra};
    return ST_OK;
}

enum status yolo_read(const struct head_call *call, const struct boxes_options *options,
                      struct detections *detections, struct error *error) {
    struct head_source *source = &detections->source;
    TRY(find_source(call, options, source, error));
    int64_t other_values =
        (options->is_end_to_end ? CLASS : first_class(options)) + options->extra_values;
    if (source->tensor->rank != 2 || source->tensor->shape[!options->box_axis] <= other_values)
        return refuse_shape(options, source, error);
    TRY(head_read_floats(call, source, &detections->held[0], error));
    struct table table = table_of(&detections->held[0], options->box_axis);
    detections->rows = table.boxes;
    detections->geometry = table.all;
    detections->has_corners = options->has_corners;
    TRY(read_extra(call, options, columns_from(table.all, table.values - options->extra_values),
                   detections, error));
    if (options->is_end_to_end) {
        detections->classes = call->labels->count ? call->labels->count : INT32_MAX;
        detections->logits = columns_from(table.all, SCORE);
        detections->class_indices = columns_from(table.all, CLASS);
        return ST_OK;
    }
    detections->classes = table.values - other_values;
    if (options->layout == BOX_LAYOUT_YOLOV5)
        detections->objectness = columns_from(table.all, SCORE);
    detections->logits = columns_from(table.all, first_class(options));
    return head_check_labels(call, source, detections->classes, error);
}
