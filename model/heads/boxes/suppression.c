#include "model/heads/boxes/suppression.h"

#include <math.h>

/* As torchvision's batched_nms. */
static size_t suppress_upright(const struct detections *detections,
                               const struct boxes_options *options, struct ranking *ranking,
                               struct box *kept) {
    struct ranked *entries = ranking->entries;
    size_t count = 0;
    for (size_t i = 0; i < ranking->count && count < (size_t)options->top_k; i++) {
        struct box box = detections_box(detections, entries[i].row);
        bool covered = false;
        for (size_t k = 0; k < count && !covered; k++)
            covered = (!options->per_class || entries[k].class_index == entries[i].class_index) &&
                      box_overlap(kept[k], box) > options->iou;
        if (covered) continue;
        kept[count] = box;
        entries[count++] = entries[i];
    }
    return count;
}

/* The normal distribution that has an oriented box's centre and covariance. */
struct gaussian {
    float x, y, xx, yy, xy;
    float spread; /* the root of the covariance's determinant */
    int64_t group;
};

static struct gaussian gaussian_of(struct oriented_box box, int64_t group) {
    float along = box.width * box.width / 12, across = box.height * box.height / 12;
    float cosine = cosf(box.angle), sine = sinf(box.angle);
    return (struct gaussian){box.x,
                             box.y,
                             along * cosine * cosine + across * sine * sine,
                             along * sine * sine + across * cosine * cosine,
                             (along - across) * cosine * sine,
                             sqrtf(along * across),
                             group};
}

/* Whether their Bhattacharyya distance is under the limit. */
static bool are_near(const struct gaussian *a, const struct gaussian *b, double limit) {
    double x = a->x - b->x, y = a->y - b->y;
    double xx = a->xx + b->xx, yy = a->yy + b->yy, xy = a->xy + b->xy;
    /* No direction has more variance than the trace, which spares most pairs the rest. */
    if (a->group != b->group || x * x + y * y > 4 * limit * (xx + yy)) return false;
    double determinant = xx * yy - xy * xy;
    return (xx * y * y + yy * x * x - 2 * xy * x * y) / determinant / 4 +
               log(determinant / (4.0 * a->spread * b->spread)) / 2 <
           limit;
}

/* As Ultralytics does it. The overlap is ProbIoU, which is 1 less the Hellinger distance, and a box
 * that has been suppressed still suppresses worse ones. */
static size_t suppress_oriented(const struct detections *detections,
                                const struct boxes_options *options, struct ranking *ranking,
                                struct gaussian *seen) {
    double limit = -log(options->iou * (2 - options->iou));
    struct ranked *entries = ranking->entries;
    size_t count = 0;
    for (size_t i = 0; i < ranking->count && count < (size_t)options->top_k; i++) {
        seen[i] = gaussian_of(detections_oriented_box(detections, entries[i].row),
                              options->per_class ? entries[i].class_index : 0);
        size_t k = 0;
        while (k < i && !are_near(&seen[k], &seen[i], limit)) k++;
        if (k == i) entries[count++] = entries[i];
    }
    return count;
}

enum status detections_suppress(const struct detections *detections,
                                const struct boxes_options *options, struct ranking *ranking,
                                struct error *error) {
    if (options->iou >= 1) {
        if (ranking->count > (size_t)options->top_k) ranking->count = (size_t)options->top_k;
        return ST_OK;
    }
    bool is_oriented = options->task == TASK_ORIENTED;
    struct allocator *allocator = ranking->allocator;
    void *scratch = allocator->allocate(
        allocator, ranking->count * (is_oriented ? sizeof(struct gaussian) : sizeof(struct box)));
    if (!scratch) return FAIL_MEMORY(error);
    ranking->count = is_oriented ? suppress_oriented(detections, options, ranking, scratch)
                                 : suppress_upright(detections, options, ranking, scratch);
    allocator->release(allocator, scratch);
    return ST_OK;
}
