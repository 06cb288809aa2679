/* One block of a strided copy. */
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

void TIERED(copy_block)(const void *plan, const struct loop_block *block) {
    const struct copy_plan *copy = plan;
    const struct loop columns = block->columns, rows = block->rows;
    float *target = copy->to + block->offsets[0];
    const float *source = copy->from + block->offsets[1];
    ptrdiff_t length = (ptrdiff_t)columns.length;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)rows.length; y++) {
        float *to = target + y * rows.strides[0];
        const float *from = source + y * rows.strides[1];
        if (columns.strides[0] == 1 && columns.strides[1] == 1) {
            vec_copy_run(from, length, to);
        } else if (columns.strides[0] == 1 && columns.strides[1] == 0) {
            vec value = vec_splat(*from);
            for (ptrdiff_t x = 0; x < length; x += LANES)
                vec_store_upto(to + x, value, (int)(length - x));
        } else {
            for (ptrdiff_t x = 0; x < length; x++)
                to[x * columns.strides[0]] = from[x * columns.strides[1]];
        }
    }
}

/* The target's floats are adjacent along a row, and the source's along a column. */
void TIERED(transpose_block)(const void *plan, const struct loop_block *block) {
    const struct copy_plan *copy = plan;
    float *target = copy->to + block->offsets[0];
    const float *source = copy->from + block->offsets[1];
    ptrdiff_t from_step = block->columns.strides[1], to_step = block->rows.strides[0];
    int height = (int)block->rows.length, width = (int)block->columns.length;
    for (int y = 0; y < height; y += LANES)
        for (int x = 0; x < width; x += LANES) {
            const float *from = source + x * from_step + y;
            float *to = target + y * to_step + x;
            if (x + LANES <= width && y + LANES <= height)
                transpose_lanes(from, from_step, LANES, LANES, to, to_step);
            else
                transpose_lanes(from, from_step, width - x, height - y, to, to_step);
        }
}
