/* The mask head: a map of logits or classes, to a class for each pixel of the image as sent. */
#include "model/heads/evidence.h"
#include "model/heads/scores.h"
#include "model/heads/segment.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

enum { MAX_CLASSES = NO_CLASS };
#define OVERSHOOT 0.5F /* of probabilities that the model has enlarged with a cubic filter */

/* As [channels, rows, columns], borrowed. */
static enum status read_shape(const struct head_source *source, struct tensor *planes,
                              struct error *error) {
    const struct tensor *tensor = source->tensor;
    size_t count = tensor_count(tensor);
    if (tensor->rank < 2 || tensor->rank > 3 || count == 0 || count > INT32_MAX)
        return FAIL_SOURCE(error, source,
                           "the mask head needs [classes, height, width] or [height, width]");
    const int64_t *size = tensor->shape + tensor->rank - 2;
    *planes = (struct tensor){tensor->dtype,
                              3,
                              {tensor->rank == 3 ? tensor->shape[0] : 1, size[0], size[1]},
                              tensor->data};
    return ST_OK;
}

static bool is_class_map(const struct tensor *planes) {
    return planes->shape[0] == 1 && dtype_kind(planes->dtype) != 'f';
}

/* A map of classes shows only how many there are at least. */
static double least_classes(const struct tensor *planes) {
    if (!is_class_map(planes)) return planes->shape[0] == 1 ? 2 : (double)planes->shape[0];
    double largest = 0;
    size_t count = tensor_count(planes);
    for (size_t i = 0; i < count; i++) largest = fmax(largest, tensor_value(planes, i));
    return largest + 1;
}

static enum status count_classes(const struct head_call *call, const struct head_source *source,
                                 const struct tensor *planes, int *classes, struct error *error) {
    double count = least_classes(planes);
    if (is_class_map(planes)) count = fmax(count, call->labels->count);
    if (count > MAX_CLASSES)
        return FAIL_SOURCE(error, source, "the mask head takes only classes from 0 to 65534");
    *classes = (int)count;
    return head_check_labels(call, source, *classes, error);
}

static void inspect_mask(const struct yolo_hints *metadata, const struct engine_facts *facts,
                         union head_options *options) {
    (void)metadata;
    options->mask.hints = facts->hints;
}

/* Logits that never leave 0..1 would make every pixel of every image class 1, as only an untrained
 * model does. */
static enum status settle_activation(const struct head_call *call, const struct head_source *source,
                                     struct mask_options *options, struct error *error) {
    struct evidence evidence;
    TRY(evidence_gather(call, source, PROBE_COUNT, 1, &evidence, error));
    if (options->activation == ACTIVATION_SIGMOID)
        return evidence_fills_range(&evidence) ||
                       (evidence.is_bounded && options->hints.has_sigmoid)
                   ? evidence_refuse_twice(source, error)
                   : ST_OK;
    if (evidence.is_integral && !evidence.is_bounded)
        return FAIL_KEY(error, source, "activation",
                        "it holds only whole numbers, so have the model give integers if they are "
                        "classes, or use sigmoid if they are logits");
    bool overshoots = options->hints.has_sigmoid && evidence.least >= -OVERSHOOT &&
                      evidence.least < 0.1F && evidence.most > 0.9F &&
                      evidence.most <= 1 + OVERSHOOT;
    bool are_scores = options->hints.ends_in_layer ? evidence_fills_range(&evidence)
                                                   : evidence.is_bounded || overshoots;
    options->activation = are_scores ? ACTIVATION_NONE : ACTIVATION_SIGMOID;
    return ST_OK;
}

static enum status settle_mask(const struct head_call *call, union head_options *settled,
                               struct error *error) {
    struct mask_options *options = &settled->mask;
    struct head_source source;
    struct tensor planes;
    TRY(head_find_source(call, "logits", options->logits, 0, &source, error));
    TRY(read_shape(&source, &planes, error));
    if (planes.shape[0] > 1 && planes.shape[0] != call->labels->count &&
        head_is_channels_last(&planes, call->map))
        return FAIL_SOURCE(error, &source,
                           "the mask head needs the classes first, so have the model permute them, "
                           "or give \"labels\" if they are");
    bool is_open =
        options->activation == ACTIVATION_AUTO || options->activation == ACTIVATION_SIGMOID;
    if (planes.shape[0] > 1 || is_class_map(&planes) || !is_open) return ST_OK;
    return settle_activation(call, &source, options, error);
}

/* For one channel of float32. */
static enum status find_cut(const struct head_call *call, const struct head_source *source,
                            struct segmentation *segmentation, struct error *error) {
    struct mask_options options = call->options->mask;
    if (options.activation == ACTIVATION_SOFTMAX)
        return FAIL_KEY(error, source, "activation",
                        "the softmax of one value is always 1, so use sigmoid");
    if (options.activation == ACTIVATION_AUTO)
        TRY(settle_activation(call, source, &options, error));
    bool are_scores = options.activation == ACTIVATION_NONE;
    double threshold = options.threshold;
    segmentation->cut = (float)(are_scores ? threshold : log(threshold) - log1p(-threshold));
    return are_scores ? score_check_all(source, &segmentation->source, OVERSHOOT, error) : ST_OK;
}

/* With no picture to go back to, the mask is the size of its source. */
static struct image_map map_or_own_size(const struct image_map *map, const struct tensor *planes) {
    int width = (int)planes->shape[2];
    int height = (int)planes->shape[1];
    return map->width ? *map : (struct image_map){width, height, width, height, 1, 1};
}

/* The areas come in with one for each class. */
static void keep_present_classes(struct tensor *indices, struct tensor *areas) {
    int64_t *index = indices->data;
    int64_t *area = areas->data;
    int64_t present = 0;
    for (int64_t i = 0; i < areas->shape[0]; i++) {
        if (area[i] == 0) continue;
        index[present] = i;
        area[present++] = area[i];
    }
    indices->shape[0] = areas->shape[0] = present;
}

static enum status make_mask(const struct head_call *call, const struct segmentation *segmentation,
                             int classes, struct result *result, struct error *error) {
    const struct image_map *map = &segmentation->map;
    enum dtype dtype = classes <= UINT8_MAX ? DT_UINT8 : DT_UINT16;
    const struct named_tensor layouts[] = {{"mask", {dtype, 2, .shape = {map->height, map->width}}},
                                           {"indices", {DT_INT64, 1, .shape = {classes}}},
                                           {"areas", {DT_INT64, 1, .shape = {classes}}}};
    TRY(head_allocate(call, layouts, LENGTH(layouts), result, error));
    struct tensor *indices = &result->outputs[1].tensor;
    struct tensor *areas = &result->outputs[2].tensor;
    memset(areas->data, 0, tensor_bytes(areas));
    TRY(segment(segmentation, &result->outputs[0].tensor, areas->data, call->allocator, error));
    keep_present_classes(indices, areas);
    return head_write_labels(call, indices, result, error);
}

static enum status segment_source(const struct head_call *call, const struct head_source *source,
                                  struct segmentation *segmentation, struct result *result,
                                  struct error *error) {
    struct tensor *planes = &segmentation->source;
    int classes;
    TRY(count_classes(call, source, planes, &classes, error));
    if (!is_class_map(planes)) {
        TRY(tensor_to_float(planes, DT_FLOAT32, call->allocator, error));
        if (planes->shape[0] == 1) TRY(find_cut(call, source, segmentation, error));
    }
    segmentation->map = map_or_own_size(call->map, planes);
    return make_mask(call, segmentation, classes, result, error);
}

static enum status apply_mask(const struct head_call *call, struct result *result,
                              struct error *error) {
    struct head_source source;
    struct segmentation segmentation = {0};
    TRY(head_find_source(call, "logits", call->options->mask.logits, 0, &source, error));
    TRY(read_shape(&source, &segmentation.source, error));

    /* A lone channel needs only the name of what it finds. */
    struct head_call named = *call;
    char background[] = "background";
    char *pair[] = {background, call->labels->count ? call->labels->names[0] : NULL};
    struct labels both = {pair, LENGTH(pair)};
    if (segmentation.source.shape[0] == 1 && call->labels->count == 1) named.labels = &both;

    enum status status = segment_source(&named, &source, &segmentation, result, error);
    tensor_free(&segmentation.source);
    return status;
}

#define OPTION(member, kind) #member, kind, offsetof(struct mask_options, member)
enum { MANIFEST_ONLY_OPTIONS = 2 };

static const struct field fields[] = {
    {OPTION(logits, FIELD_TEXT), .high = TENSOR_NAME_BYTES},
    {OPTION(activation, FIELD_CHOICE), .choices = activation_names},
    [MANIFEST_ONLY_OPTIONS] = {OPTION(threshold, FIELD_REAL), .low = 0, .high = 1,
                               .initial = "0.5"},
    {0},
};

const struct head head_mask = {.name = "mask",
                               .options = fields,
                               .parameters = fields + MANIFEST_ONLY_OPTIONS,
                               .needs_image = true,
                               .takes_labels = true,
                               .fixed_axes = FIXED_NONE,
                               .min_side = 1,
                               .inspect = inspect_mask,
                               .settle = settle_mask,
                               .apply = apply_mask,
                               .draw = draw_mask};
