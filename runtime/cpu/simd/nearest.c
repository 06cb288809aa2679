/* A matrix product whose tiles never leave the registers: each only updates the two best of its
 * rows and of its columns. Indices are kept as floats, which hold them exactly. */
#include "runtime/cpu/counting.h"
#include "runtime/cpu/nearest_plan.h"
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

#include <math.h>

enum { VECTORS = 2, COLUMNS = VECTORS * LANES, ROWS = PANEL_VECTORS == 4 ? 12 : 6 };

struct two_best {
    vec best, second, index;
};

INLINE struct two_best none_yet(void) {
    return (struct two_best){vec_splat(-INFINITY), vec_splat(-INFINITY), vec_splat(0)};
}

INLINE void consider(struct two_best *found, vec similarity, vec index) {
    found->index = vec_choose(similarity > found->best, index, found->index);
    found->second = vec_max(found->second, vec_min(found->best, similarity));
    found->best = vec_max(found->best, similarity);
}

INLINE struct neighbours lane_of(const struct two_best *found, int lane) {
    return (struct neighbours){found->best[lane], found->second[lane], (int32_t)found->index[lane]};
}

void TIERED(pack_descriptors)(const void *context, size_t task, float *scratch) {
    (void)scratch;
    const struct nearest_plan *plan = context;
    int width = plan->search->width, start = (int)task * NEAREST_WIDEST_PANEL;
    for (int first = start; first < start + NEAREST_WIDEST_PANEL; first += LANES) {
        int rows = min_int(LANES, plan->search->counts[1] - first);
        float *panel = plan->panels + (size_t)(first - first % COLUMNS) * width + first % COLUMNS;
        for (size_t k = 0; rows < LANES && k < (size_t)width; k++)
            vec_store(panel + k * COLUMNS, vec_splat(0));
        for (int k = 0; rows > 0 && k < width; k += LANES)
            transpose_lanes(plan->search->sets[1] + (size_t)first * width + k, width, rows,
                            min_int(LANES, width - k), panel + (size_t)k * COLUMNS, COLUMNS);
    }
}

/* Rows past the count repeat the last. */
INLINE void multiply(const float *rows, int count, int width, const float *panel,
                     vec sums[ROWS][VECTORS]) {
    const float *starts[ROWS];
    UNROLL_16
    for (int y = 0; y < ROWS; y++) {
        starts[y] = rows + (size_t)min_int(y, count - 1) * width;
        sums[y][0] = sums[y][1] = vec_splat(0);
    }
    for (size_t k = 0; k < (size_t)width; k++, panel += COLUMNS) {
        vec left = vec_held(vec_load(panel)), right = vec_held(vec_load(panel + LANES));
        UNROLL_16
        for (int y = 0; y < ROWS; y++) {
            vec value = vec_splat(starts[y][k]);
            sums[y][0] = vec_fma(value, left, sums[y][0]);
            sums[y][1] = vec_fma(value, right, sums[y][1]);
        }
    }
}

static void search_panel(const struct nearest_plan *plan, int first_row, int rows, int first_column,
                         struct two_best of_rows[], struct neighbours *of_columns) {
    const struct nearest_search *search = plan->search;
    int width = search->width, columns = min_int(COLUMNS, search->counts[1] - first_column);
    struct two_best found[VECTORS] = {none_yet(), none_yet()};
    vec indices[VECTORS];
    for (int i = 0; i < COLUMNS; i++) indices[i / LANES][i % LANES] = (float)(first_column + i);
    for (int top = 0; top < rows; top += ROWS) {
        vec sums[ROWS][VECTORS];
        multiply(search->sets[0] + (size_t)(first_row + top) * width, rows - top, width,
                 plan->panels + (size_t)first_column * width, sums);
        UNROLL_16
        for (int y = 0; y < ROWS; y++) {
            if (top + y >= rows) continue;
            UNROLL
            for (int x = 0; x < VECTORS; x++) {
                vec sum = vec_first_or(sums[y][x], columns - x * LANES, vec_splat(-INFINITY));
                consider(&found[x], sum, vec_splat((float)(first_row + top + y)));
                consider(&of_rows[top + y], sum, indices[x]);
            }
        }
    }
    for (int i = 0; i < columns; i++)
        if (found[i / LANES].best[i % LANES] >= of_columns[first_column + i].second)
            neighbours_merge(&of_columns[first_column + i], lane_of(&found[i / LANES], i % LANES));
}

void TIERED(nearest_task)(const void *context, size_t task, float *scratch) {
    const struct nearest_plan *plan = context;
    const struct nearest_search *search = plan->search;
    int first_row = (int)task * NEAREST_TASK_ROWS,
        rows = min_int(NEAREST_TASK_ROWS, search->counts[0] - first_row);
    struct two_best of_rows[NEAREST_TASK_ROWS];
    for (int y = 0; y < rows; y++) of_rows[y] = none_yet();
    for (int column = 0; column < search->counts[1]; column += COLUMNS)
        search_panel(plan, first_row, rows, column, of_rows, (struct neighbours *)scratch);
    for (int y = 0; y < rows; y++) {
        struct neighbours *found = &search->found[0][first_row + y];
        *found = lane_of(&of_rows[y], 0);
        for (int lane = 1; lane < LANES; lane++)
            neighbours_merge(found, lane_of(&of_rows[y], lane));
    }
}
