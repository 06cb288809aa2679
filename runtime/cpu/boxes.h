/* Non-maximum suppression. Any thread. */
#ifndef SACCADE_RUNTIME_CPU_BOXES_H
#define SACCADE_RUNTIME_CPU_BOXES_H

#include <stddef.h>
#include <stdint.h>

struct box {
    float x0, y0, x1, y1;
};

static inline float shared_length(float start_a, float end_a, float start_b, float end_b) {
    float length = (end_a < end_b ? end_a : end_b) - (start_a > start_b ? start_a : start_b);
    return length > 0 ? length : 0;
}

/* Intersection over union, which is NaN if neither has any area. It is in float32, as torchvision
 * has it, so that a pair at a limit falls on the same side. */
static inline float box_overlap(struct box a, struct box b) {
    float shared = shared_length(a.x0, a.x1, b.x0, b.x1) * shared_length(a.y0, a.y1, b.y0, b.y1);
    return shared / ((a.x1 - a.x0) * (a.y1 - a.y0) + (b.x1 - b.x0) * (b.y1 - b.y0) - shared);
}

/* Cuts `order`, which has indices of boxes from the best down, to the first `most` that overlap no
 * earlier survivor by more than the limit. Gives their number. scratch has 4 * count floats. */
size_t boxes_suppress(const struct box boxes[], int64_t order[], size_t count, double limit,
                      size_t most, float *scratch);

#endif
