#include "runtime/cpu/boxes.h"

#include <math.h>
#include <stdbool.h>

/* Survivors are compared this many at a time with no branch, which the compiler makes vectors of.
 */
enum { BLOCK = 32 };

static bool is_covered(struct box box, float *const edges[4], size_t count, float limit) {
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t end = first + BLOCK < count ? first + BLOCK : count;
        int covers = 0;
        for (size_t i = first; i < end; i++) {
            struct box kept = {edges[0][i], edges[1][i], edges[2][i], edges[3][i]};
            covers |= box_overlap(kept, box) > limit;
        }
        if (covers) return true;
    }
    return false;
}

size_t boxes_suppress(const struct box boxes[], int64_t order[], size_t count, double limit,
                      size_t most, float *scratch) {
    float *const edges[] = {scratch, scratch + count, scratch + 2 * count, scratch + 3 * count};
    float near = (float)limit, below = near > limit ? nextafterf(near, -INFINITY) : near;
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < most; i++) {
        struct box box = boxes[order[i]];
        if (is_covered(box, edges, kept, below)) continue;
        edges[0][kept] = box.x0;
        edges[1][kept] = box.y0;
        edges[2][kept] = box.x1;
        edges[3][kept] = box.y1;
        order[kept++] = order[i];
    }
    return kept;
}
