/* The boxes head: a detector's candidates, to the boxes that survive suppression, in the image as
 * sent. */
#include "model/heads/boxes/detections.h"
#include "model/heads/outputs.h"

#include <math.h>
#include <stddef.h>

/* Suppression takes time in proportion to candidates times survivors, and holds the worker. */
enum { MAX_CANDIDATES = 30000, MAX_BOXES = 3000 };

/* Fills in what neither the manifest nor the request has chosen. */
static void set_layout_defaults(struct boxes_options *options) {
    bool detr = options->layout == BOX_LAYOUT_DETR;
    if (isnan(options->threshold)) options->threshold = detr ? 0.5 : 0.25;
    if (isnan(options->iou)) options->iou = detr || options->is_end_to_end ? 1 : 0.45;
}

/* Cuts the sorted ranking down to the survivors, and puts their boxes in `kept`. */
static void suppress_boxes(const struct detections *detections, const struct boxes_options *options,
                           struct ranking *ranking, struct box *kept) {
    struct ranked *entries = ranking->entries;
    size_t count = 0;
    for (size_t i = 0; i < ranking->count && count < (size_t)options->top_k; i++) {
        struct box box = detections_box(detections, entries[i].row);
        bool covered = false;
        for (size_t k = 0; options->iou < 1 && k < count && !covered; k++)
            covered = (!options->per_class || entries[k].class_index == entries[i].class_index) &&
                      box_overlap(kept[k], box) > options->iou;
        if (covered) continue;
        kept[count] = box;
        entries[count++] = entries[i];
    }
    ranking->count = count;
}

/* Ultralytics clips its boxes to the image, and transformers does not clip DETR's. */
static void place_box(const struct image_map *map, const struct boxes_options *options,
                      struct box box, float *placed) {
    bool normalised = options->coordinates == COORDINATES_FRACTIONS;
    bool clips = options->layout != BOX_LAYOUT_DETR;
    double unit_x = normalised && map->seen_width ? map->seen_width : 1;
    double unit_y = normalised && map->seen_height ? map->seen_height : 1;
    double edges[] = {image_map_x(map, box.x0 * unit_x), image_map_y(map, box.y0 * unit_y),
                      image_map_x(map, box.x1 * unit_x), image_map_y(map, box.y1 * unit_y)};
    for (int i = 0; i < LENGTH(edges); i++) {
        int limit = i % 2 ? map->height : map->width;
        placed[i] = (float)(clips && limit ? fmin(fmax(edges[i], 0), limit) : edges[i]);
    }
}

static enum status write_boxes(const struct head_call *call, const struct boxes_options *options,
                               const struct ranking *ranking, const struct box *kept,
                               struct result *result, struct error *error) {
    int64_t count = (int64_t)ranking->count;
    const struct named_tensor layouts[] = {{"boxes", {DT_FLOAT32, 2, .shape = {count, 4}}},
                                           {"scores", {DT_FLOAT32, 1, .shape = {count}}},
                                           {"indices", {DT_INT64, 1, .shape = {count}}}};
    TRY(head_allocate(call, layouts, LENGTH(layouts), result, error));
    float *boxes = result->outputs[0].tensor.data;
    float *scores = result->outputs[1].tensor.data;
    int64_t *indices = result->outputs[2].tensor.data;
    for (int64_t i = 0; i < count; i++) {
        place_box(call->map, options, kept[i], boxes + 4 * i);
        scores[i] = ranking->entries[i].score;
        indices[i] = ranking->entries[i].class_index;
    }
    return head_write_labels(call, &result->outputs[2].tensor, result, error);
}

static enum status choose_boxes(const struct head_call *call, const struct boxes_options *options,
                                const struct detections *detections, struct ranking *ranking,
                                struct result *result, struct error *error) {
    int64_t candidates = detections->rows * (detections->every_class ? detections->classes : 1);
    TRY(ranking_init(ranking, candidates < MAX_CANDIDATES ? candidates : MAX_CANDIDATES,
                     call->allocator, error));
    TRY(detections_rank(detections, (float)options->threshold, ranking, error));
    ranking_sort(ranking);

    struct box *kept = call->allocator->allocate(call->allocator, ranking->count * sizeof *kept);
    if (!kept) return FAIL_MEMORY(error);
    suppress_boxes(detections, options, ranking, kept);
    enum status status = write_boxes(call, options, ranking, kept, result, error);
    call->allocator->release(call->allocator, kept);
    return status;
}

static void inspect_boxes(struct slice archive, const struct engine_facts *facts,
                          union head_options *options) {
    (void)facts;
    options->boxes.hints = hints_read_yolo(archive);
}

static enum status settle_boxes(const struct head_call *call, union head_options *settled,
                                struct error *error) {
    struct boxes_options options = settled->boxes;
    TRY((options.layout == BOX_LAYOUT_DETR ? detr_settle : yolo_settle)(call, &options, error));
    if (options.is_settled || !call->probe) settled->boxes = options;
    return ST_OK;
}

static enum status apply_boxes(const struct head_call *call, struct result *result,
                               struct error *error) {
    union head_options own = *call->options;
    struct boxes_options *options = &own.boxes;
    if (!options->is_settled) TRY(settle_boxes(call, &own, error));
    set_layout_defaults(options);
    struct detections detections = {.activation = options->activation,
                                    .refuses_nan = call->has_finite_input};
    struct ranking ranking = {0};
    enum status status = (options->layout == BOX_LAYOUT_DETR ? detr_read : yolo_read)(
        call, options, &detections, error);
    if (status == ST_OK) status = choose_boxes(call, options, &detections, &ranking, result, error);
    ranking_free(&ranking);
    detections_free(&detections);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct boxes_options, member)
#define FRACTION_OR_AUTO .low = 0, .high = 1, .word = "auto", .initial = "auto"
enum { MANIFEST_ONLY_OPTIONS = 6 };

static const char *const layouts[] = {[BOX_LAYOUT_YOLOV5] = "yolov5",
                                      [BOX_LAYOUT_YOLOV8] = "yolov8",
                                      [BOX_LAYOUT_DETR] = "detr",
                                      NULL};

static const char *const units[] = {[COORDINATES_AUTO] = "auto",
                                    [COORDINATES_PIXELS] = "pixels",
                                    [COORDINATES_FRACTIONS] = "fractions",
                                    NULL};

static const struct field fields[] = {
    {OPTION(layout, FIELD_CHOICE), .choices = layouts, .required = true},
    {OPTION(predictions, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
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
