/* The boxes head: a detector's candidates, to the boxes that survive suppression, with their masks
 * or keypoints, in the image as sent. */
#include "model/heads/boxes/masks.h"
#include "model/heads/boxes/placement.h"
#include "model/heads/boxes/suppression.h"

#include <math.h>
#include <stddef.h>

/* Suppression takes time in proportion to candidates times survivors, or for oriented boxes to
 * their square, and holds the worker. */
enum { MAX_CANDIDATES = 30000, MAX_BOXES = 3000 };

static const struct {
    layout_settle_fn *settle;
    layout_read_fn *read;
    double threshold, iou;
} readers[] = {[BOX_LAYOUT_YOLOV5] = {yolo_settle, yolo_read, 0.25, 0.45},
               [BOX_LAYOUT_YOLOV8] = {yolo_settle, yolo_read, 0.25, 0.45},
               [BOX_LAYOUT_END_TO_END] = {yolo_settle, yolo_read, 0.25, 1},
               [BOX_LAYOUT_DETR] = {detr_settle, detr_read, 0.5, 1},
               [BOX_LAYOUT_TORCHVISION] = {torchvision_settle, torchvision_read, 0.5, 1}};

/* Fills in what neither the manifest nor the request has chosen. */
static void set_layout_defaults(struct boxes_options *options) {
    if (isnan(options->threshold)) options->threshold = readers[options->layout].threshold;
    if (isnan(options->iou))
        options->iou = options->is_end_to_end ? 1 : readers[options->layout].iou;
}

/* One item's work. */
struct finding {
    struct boxes_options *options;
    struct detections detections;
    struct placement placement;
    struct ranking ranking;
    struct masks masks;
};

static enum status choose_boxes(const struct head_call *call, struct finding *finding,
                                struct error *error) {
    const struct detections *detections = &finding->detections;
    int64_t candidates = detections->rows * (detections->every_class ? detections->classes : 1);
    TRY(ranking_init(&finding->ranking, candidates < MAX_CANDIDATES ? candidates : MAX_CANDIDATES,
                     call->allocator, error));
    TRY(detections_rank(detections, (float)finding->options->threshold, &finding->ranking, error));
    ranking_sort(&finding->ranking);
    return detections_suppress(detections, finding->options, &finding->ranking, error);
}

static struct box placed_box(const struct finding *finding, int64_t row) {
    return place_box(&finding->placement, detections_box(&finding->detections, row));
}

static enum status make_masks(struct finding *finding, struct error *error) {
    struct ranking *ranking = &finding->ranking;
    size_t count = 0;
    for (size_t i = 0; i < ranking->count; i++) {
        int64_t row = ranking->entries[i].row;
        bool is_kept;
        TRY(masks_add(&finding->masks, &finding->detections, row, placed_box(finding, row),
                      &is_kept, error));
        if (is_kept) ranking->entries[count++] = ranking->entries[i];
    }
    ranking->count = count;
    return ST_OK;
}

enum output { BOXES, SCORES, INDICES, ORIENTED_BOXES, KEYPOINTS, KEYPOINT_SCORES, MASKS, OUTPUTS };

/* `outputs` is left NULL for those that the model has nothing for. */
static enum status allocate_outputs(const struct head_call *call, const struct finding *finding,
                                    const struct tensor *outputs[OUTPUTS], struct result *result,
                                    struct error *error) {
    const struct detections *detections = &finding->detections;
    int64_t count = (int64_t)finding->ranking.count, points = detections->poses.keypoints;
    int64_t text_bytes = count ? (int64_t)finding->masks.longest_bytes : 1;
    const struct named_tensor all[OUTPUTS] = {
        {"boxes", {DT_FLOAT32, 2, .shape = {count, 4}}},
        {"scores", {DT_FLOAT32, 1, .shape = {count}}},
        {"indices", {DT_INT64, 1, .shape = {count}}},
        {"oriented_boxes", {DT_FLOAT32, 2, .shape = {count, 5}}},
        {"keypoints", {DT_FLOAT32, 3, .shape = {count, points, 2}}},
        {"keypoint_scores", {DT_FLOAT32, 2, .shape = {count, points}}},
        {"masks", {DT_UINT8, 2, .shape = {count, text_bytes}}, .is_text = true}};
    const bool is_given[OUTPUTS] = {true,
                                    true,
                                    true,
                                    finding->options->task == TASK_ORIENTED,
                                    points > 0,
                                    detections->poses.has_scores,
                                    detections->maps.rows > 0};
    struct named_tensor layouts[OUTPUTS];
    int given = 0;
    for (int i = 0; i < OUTPUTS; i++)
        if (is_given[i]) layouts[given++] = all[i];
    TRY(head_allocate(call, layouts, given, result, error));
    for (int i = 0, place = 0; i < OUTPUTS; i++)
        outputs[i] = is_given[i] ? &result->outputs[place++].tensor : NULL;
    return ST_OK;
}

static void write_geometry(const struct finding *finding, int64_t row,
                           const struct tensor *const outputs[OUTPUTS], int index) {
    struct box *box = tensor_row(outputs[BOXES], index).data;
    *box = placed_box(finding, row);
    if (outputs[ORIENTED_BOXES]) {
        struct oriented_box *oriented = tensor_row(outputs[ORIENTED_BOXES], index).data;
        *oriented = place_oriented_box(&finding->placement,
                                       detections_oriented_box(&finding->detections, row));
        *box = oriented_box_bounds(*oriented);
    }
    const struct poses *poses = &finding->detections.poses;
    for (int64_t i = 0; outputs[KEYPOINTS] && i < poses->keypoints; i++) {
        int64_t place = index * poses->keypoints + i;
        place_point(&finding->placement, columns_at(&poses->positions, row, i * poses->step),
                    columns_at(&poses->positions, row, i * poses->step + 1),
                    (float *)outputs[KEYPOINTS]->data + 2 * place);
        if (outputs[KEYPOINT_SCORES])
            ((float *)outputs[KEYPOINT_SCORES]->data)[place] = columns_at(&poses->scores, row, i);
    }
}

static enum status find_boxes(const struct head_call *call, struct finding *finding,
                              struct result *result, struct error *error) {
    TRY(readers[finding->options->layout].read(call, finding->options, &finding->detections,
                                               error));
    TRY(choose_boxes(call, finding, error));
    if (finding->detections.maps.rows) TRY(make_masks(finding, error));
    const struct tensor *outputs[OUTPUTS];
    TRY(allocate_outputs(call, finding, outputs, result, error));
    for (int i = 0; i < (int)finding->ranking.count; i++) {
        const struct ranked *entry = &finding->ranking.entries[i];
        ((float *)outputs[SCORES]->data)[i] = entry->score;
        ((int64_t *)outputs[INDICES]->data)[i] = entry->class_index;
        write_geometry(finding, entry->row, outputs, i);
    }
    if (outputs[MASKS]) masks_write(&finding->masks, outputs[MASKS]);
    return head_write_labels(call, outputs[INDICES], result, error);
}

static void inspect_boxes(const struct yolo_hints *metadata, const struct engine_facts *facts,
                          union head_options *options) {
    (void)facts;
    options->boxes.hints = *metadata;
}

static enum status settle_boxes(const struct head_call *call, union head_options *settled,
                                struct error *error) {
    struct boxes_options options = settled->boxes;
    TRY(readers[options.layout].settle(call, &options, error));
    if (options.is_settled || !call->probe) settled->boxes = options;
    return ST_OK;
}

static enum status apply_boxes(const struct head_call *call, struct result *result,
                               struct error *error) {
    union head_options own = *call->options;
    struct boxes_options *options = &own.boxes;
    if (!options->is_settled) TRY(settle_boxes(call, &own, error));
    set_layout_defaults(options);
    struct finding finding = {
        options,
        {.activation = options->activation, .refuses_nan = call->has_finite_input},
        placement_make(call->map, options),
        .masks = {call}};
    enum status status = find_boxes(call, &finding, result, error);
    masks_free(&finding.masks);
    ranking_free(&finding.ranking);
    detections_free(&finding.detections);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct boxes_options, member)
#define FRACTION_OR_AUTO .low = 0, .high = 1, .word = "auto", .initial = "auto"
enum { MANIFEST_ONLY_OPTIONS = 10 };

static const char *const layouts[] = {
    [BOX_LAYOUT_YOLOV5] = "yolov5",           [BOX_LAYOUT_YOLOV8] = "yolov8",
    [BOX_LAYOUT_END_TO_END] = "end_to_end",   [BOX_LAYOUT_DETR] = "detr",
    [BOX_LAYOUT_TORCHVISION] = "torchvision", NULL};

const char *const box_task_names[] = {
    [TASK_AUTO] = "auto", [TASK_DETECT] = "detect", [TASK_SEGMENT] = "segment",
    [TASK_POSE] = "pose", [TASK_ORIENTED] = "obb",  NULL};

static const char *const units[] = {[COORDINATES_AUTO] = "auto",
                                    [COORDINATES_PIXELS] = "pixels",
                                    [COORDINATES_FRACTIONS] = "fractions",
                                    NULL};

static const struct field fields[] = {
    {OPTION(layout, FIELD_CHOICE), .choices = layouts, .required = true},
    {OPTION(predictions, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(prototypes, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(task, FIELD_CHOICE), .choices = box_task_names},
    {OPTION(keypoints, FIELD_INTEGER), .low = 1, .high = MAX_BOX_KEYPOINTS},
    {OPTION(keypoint_values, FIELD_INTEGER), .low = 2, .high = MAX_KEYPOINT_VALUES},
    {OPTION(logits, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(boxes, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(activation, FIELD_CHOICE), .choices = activation_names},
    {OPTION(coordinates, FIELD_CHOICE), .choices = units},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(threshold, FIELD_REAL), FRACTION_OR_AUTO},
    {OPTION(iou, FIELD_REAL), FRACTION_OR_AUTO},
    {OPTION(per_class, FIELD_BOOL), .initial = "true"},
    {OPTION(top_k, FIELD_INTEGER), .low = 1, .high = MAX_BOXES, .initial = "300"},
    {0},
};

const struct head head_boxes = {.name = "boxes",
                                .options = fields,
                                .parameters = fields + MANIFEST_ONLY_OPTIONS,
                                .needs_image = true,
                                .takes_labels = true,
                                .fixed_axes = FIXED_BUT_FIRST,
                                .min_side = 1,
                                .inspect = inspect_boxes,
                                .settle = settle_boxes,
                                .apply = apply_boxes,
                                .draw = draw_boxes};
